"""Runs a contestant from start to exit, and measures it from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

METER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("meter.py"))]


class ContestantFailed(Exception):
    @classmethod
    def saying(cls, messages: str, status: int) -> "ContestantFailed":
        return cls(": ".join([f"exit status {status}", *messages.strip().splitlines()[-1:]]))


@dataclass(frozen=True)
class Finished:
    answer: Any
    seconds: float
    peak_bytes: int
    messages: list[tuple[float, str]]  # the lines of standard error, and when each came


def run(command: Sequence[object], environment: Mapping[str, str] = os.environ) -> Finished:
    """The command must print one JSON value."""
    with tempfile.TemporaryFile("w+") as output:
        line, pipe = [*METER, *map(str, command)], subprocess.PIPE
        with subprocess.Popen(
            line, env=environment, stdout=output, stderr=pipe, text=True
        ) as process:
            messages = [(time.perf_counter(), message) for message in process.stderr or []]
        if process.returncode != 0:
            raise ContestantFailed.saying("".join(text for _, text in messages), process.returncode)
        output.seek(0)
        answer, measurements = output.read().rstrip().rsplit("\n", 1)
    seconds, peak_bytes = measurements.split()
    return Finished(json.loads(answer), float(seconds), int(peak_bytes), messages)
