"""Runs that are still going, and what they leave behind."""

import fcntl
import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from safetensors import safe_open

from harness import PROGRAM, untimed

# One thread, so that it looks ahead and stops with settled rows on any machine.
RUN = "--threads 1 --hidden 8 --batch-size 16 --lr 0.01 --first-layer touched --patience 999"
PIPE_BYTES = 4096


def content(name):
    return Path(name).read_bytes()


def metadata(name):
    with safe_open(name, "np") as file:
        return file.metadata()


def position(name):
    return json.loads(metadata(name)["sparsetrain_checkpoint"])["position"]


def temporary_files():
    return [name for name in os.listdir() if name.endswith(".tmp")]


def without_times(result):
    return [untimed(epoch) for epoch in result["epochs"]], result["best_step"]


def small_pipe():
    ends = os.pipe()
    fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    return ends


@contextmanager
def running(flags, until, **options):
    """A run that has said `until`. It cannot get more than a small pipe's worth of lines ahead."""
    reading, writing = small_pipe()
    with (
        open(reading, "rb", buffering=0) as messages,
        subprocess.Popen(
            [PROGRAM, *flags.split()],
            stderr=writing,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **options,
        ) as process,
    ):
        os.close(writing)
        try:
            assert any(until.encode() in line for line in messages)
            yield process, messages
        finally:
            process.kill()


def interrupt(flags, number=signal.SIGTERM):
    """Returns the command that the run gave for going on."""
    with running(flags, "epoch 2/") as (process, messages):
        process.send_signal(number)
        last_line = messages.read().decode().splitlines()[-1]
        assert process.wait() == 128 + number
    return last_line


def with_faults(**faults):
    """Options for a run under tests/support/faults.cpp."""
    library = Path(PROGRAM).with_name("libtest_faults.so")
    if not library.exists():
        pytest.skip("this build has no libtest_faults.so")
    variables = {f"FAULT_{name.upper()}": str(value) for name, value in faults.items()}
    return {"env": os.environ | variables | {"LD_PRELOAD": str(library)}}
