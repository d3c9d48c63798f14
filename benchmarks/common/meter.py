"""Runs a program, then prints its wall seconds and peak bytes as the last line of its output.

A process's peak memory starts at its parent's size, so the parent has to be as small as this one.
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    print(f"\n{time.perf_counter() - start} {1024 * usage.ru_maxrss}")
    sys.exit(os.waitstatus_to_exitcode(status))
