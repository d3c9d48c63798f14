"""Runs a program in a control group that caps its memory, page cache included."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def capped(limit: int) -> Iterator[list[str]]:
    """Yields the words to put before a command. Version 1 of control groups needs root."""
    own = re.search(r"^\d+:memory:/(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    if own is None:
        scope = ["systemd-run", "--quiet", "--scope", *(["--user"] if os.getuid() else [])]
        yield [*scope, "-p", f"MemoryMax={limit}", "-p", "MemorySwapMax=0"]
        return
    # Below this process's own group, so that any limit on that still holds.
    group = Path("/sys/fs/cgroup/memory", own[1], f"sparsetrain-{os.getpid()}")
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(limit))
        (group / "memory.swappiness").write_text("0")
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        group.rmdir()


def forget_cached(folder: Path) -> None:
    """A cached page counts against whoever read it first, so each run must read for itself."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
