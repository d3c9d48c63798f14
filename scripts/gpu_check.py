#!/usr/bin/env python3
"""Checks everything that needs a real GPU, with no network, and reports each result as it comes.

Run it with the Python that has PyTorch, after scripts/gpu-pack has filled build/gpu-pack. Each
stage takes under 8 minutes. A part that fails stops only those that need it.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpu_parts import Part, stages

ROOT = Path(__file__).resolve().parents[1]
GRACE_SECONDS = 1


@dataclass
class Outcome:
    part: Part
    verdict: str = "running"
    seconds: float = 0
    output: str = ""

    def summary(self) -> str:
        return f"| {self.part.name} | {self.verdict} | {self.seconds:.0f} |"

    def details(self) -> list[str]:
        lines = ["", f"## {self.part.name}", "", "```", *self.output.splitlines()[-150:], "```"]
        results = ROOT / self.part.results
        return [*lines, "", results.read_text()] if results.is_file() else lines


def write_report(path: Path, outcomes: list[Outcome]) -> None:
    """By a rename, so that the report is whole whenever the machine is taken away."""
    lines = ["# GPU check", "", "| part | result | seconds |", "| --- | --- | --- |"]
    lines += [outcome.summary() for outcome in outcomes]
    lines += [line for outcome in outcomes for line in outcome.details()]
    unfinished = path.with_name(f"{path.name}.tmp")
    unfinished.write_text("\n".join(lines) + "\n")
    unfinished.replace(path)


def end_group(process: subprocess.Popen[bytes]) -> None:
    """A process that is stuck in the driver may outlive even SIGKILL, so no wait is endless."""
    for number in [signal.SIGTERM, signal.SIGKILL]:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(GRACE_SECONDS / 2)


def run(outcome: Outcome, limit: float, on_change: Callable[[], None]) -> None:
    start = time.monotonic()
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", outcome.part.script],
            cwd=ROOT,
            env={**os.environ, "PYTHONUNBUFFERED": "1"},
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            while outcome.verdict == "running":
                with suppress(subprocess.TimeoutExpired):
                    status = process.wait(0.5)
                    outcome.verdict = f"FAILED: status {status}" if status else "passed"
                outcome.seconds = time.monotonic() - start
                if outcome.verdict == "running" and outcome.seconds > limit:
                    outcome.verdict = "FAILED: out of time"
                outcome.output = Path(log.name).read_text(errors="replace")
                # pytest exits with 0 where it has skipped every test.
                last_line = outcome.output.strip().rpartition("\n")[2]
                if (
                    outcome.verdict == "passed"
                    and "skipped" in last_line
                    and "passed" not in last_line
                ):
                    outcome.verdict = "skipped"
                on_change()
        finally:
            end_group(process)


def run_parts(parts: list[Part], slack: float, report: Path) -> bool:
    outcomes: list[Outcome] = []
    for part in parts:
        outcomes.append(outcome := Outcome(part))
        run(outcome, part.seconds * slack, lambda: write_report(report, outcomes))
        print(outcome.summary(), flush=True)
        if outcome.verdict.startswith("FAILED"):
            print(*outcome.output.splitlines()[-15:], sep="\n", flush=True)
            if part.is_needed:
                break
    print(f"The report is {report}")
    return not any(outcome.verdict.startswith("FAILED") for outcome in outcomes)


def main() -> int:
    names = list(stages(""))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help=f"{', '.join(names)}; default: all")
    add("--report", type=Path, default=ROOT / "build/gpu-report.md")
    add("--architecture", default="native", help="such as 90-real")
    add("--slack", type=float, default=1, help="multiplies every time limit")
    add("--only", default="", help="run the parts whose names start with this, and what they need")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(names):
        parser.error(f"there is no stage {unknown.pop()}: choose from {', '.join(names)}")

    parts: list[Part] = []
    for name in arguments.stages or names:
        stage = stages(arguments.architecture)[name]
        wanted = [part for part in stage if part.name.startswith(arguments.only)]
        for part in stage[: stage.index(wanted[-1]) + 1] if wanted else []:
            if (part.is_needed or part in wanted) and part not in parts:
                parts.append(part)
    if not parts:
        parser.error(f"no part's name starts with {arguments.only}")
    arguments.report.parent.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return 0 if run_parts(parts, arguments.slack, arguments.report) else 1


if __name__ == "__main__":
    sys.exit(main())
