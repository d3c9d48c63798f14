"""A peer that keeps its network between rounds, in a process that is stopped while others run."""

import json
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from benchmarks.common.processes import ContestantFailed


class ResidentPeer:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        # A pipe that nobody reads would fill up, and block the peer.
        self._messages = tempfile.TemporaryFile("w+")  # noqa: SIM115
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=self._messages, env=environment
        )

    def ask(self, question: str = "") -> float:
        """Lets the peer run until its next answer."""
        process = self._process
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):
            process.stdin.write(f"{question}\n".encode())
        line = process.stdout.readline()
        if not line:
            status = process.wait()
            self._messages.seek(0)
            raise ContestantFailed.saying(self._messages.read(), status)
        process.send_signal(signal.SIGSTOP)
        return float(json.loads(line))

    def peak_bytes(self) -> int:
        """Unlike ru_maxrss, VmHWM starts afresh with the program."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    def close(self) -> None:
        with self._messages, self._process:
            self._process.kill()
