"""Measures the ranks of an Open MPI job on this host against one process, and prints Markdown."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from benchmarks.common import processes, workloads
from benchmarks.common.command import Command
from benchmarks.common.interleave import interleave
from benchmarks.common.jobs import Job, workload_job
from benchmarks.common.markdown import megabytes, spread, table

ALONE = "one process"
PARTS = 32


def mpirun(ranks: int) -> tuple[str, ...]:
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    on_this_host = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
    return ("mpirun", *as_root, "--oversubscribe", *on_this_host, "-n", str(ranks))


def speed(command: Command, job: Job, rounds: int, failures: list[str]) -> list[str]:
    def epoch(how: Command, *flags: str) -> float:
        return how.time_epoch(job, 2, "--threads", 1, *flags)[0]

    def separate(copy: str) -> float:
        with TemporaryDirectory(copy, dir=command.scratch) as own:
            return epoch(replace(command, scratch=Path(own)))

    def side_by_side() -> float:
        with ThreadPoolExecutor(2) as pool:
            return 1 / sum(1 / seconds for seconds in pool.map(separate, "ab"))

    two_ranks = replace(command, launcher=mpirun(2))
    trials = {
        ALONE: lambda: epoch(command),
        "two ranks, sharded": lambda: epoch(two_ranks, "--shard-first-layer"),
        "two ranks, mirrored": lambda: epoch(two_ranks, "--no-shard-first-layer"),
        "two separate runs, together": side_by_side,
    }
    seconds: dict[str, list[float]] = {name: [] for name in trials}

    def turn(name: str) -> None:
        seconds[name].append(trials[name]())

    finished = interleave("speed", {name: partial(turn, name) for name in trials}, rounds, failures)
    rows = [
        [name, spread(times, ".2f"), f"{median(seconds[ALONE]) / median(times):.2f}x"]
        for name, times in seconds.items()
        if {name, ALONE} <= finished
    ]
    return table("Speed on click, with one thread each", "run | seconds an epoch | speed-up", rows)


def from_text(command: Command, job: Job, rounds: int, failures: list[str]) -> list[str]:
    """Whole runs, which parse the parts, train, validate and save, with each rank's share."""
    folder = command.scratch / "text"
    folder.mkdir()
    x, y = scipy.sparse.load_npz(job.data), np.load(job.labels)
    for number, rows in enumerate(np.array_split(np.arange(job.rows), PARTS)):
        dump_svmlight_file(x[rows], y[rows], str(folder / f"part-{number:02}"), zero_based=False)
    model = command.scratch / "model"
    flags = ["--data", folder, "--hidden", ",".join(map(str, job.hidden)), "--model", model]
    flags += ["--batch-size", job.batch_size, "--device", "cpu", "--threads", 1, "--json"]
    seconds: dict[str, list[float]] = {ALONE: [], "two ranks": []}

    def train(ranks: int, *more: object) -> processes.Finished:
        model.unlink(missing_ok=True)
        launcher = mpirun(ranks) if ranks > 1 else ()
        return processes.run([*launcher, command.program, *flags, *more])

    def turn(name: str) -> None:
        start = time.perf_counter()
        train(1 if name == ALONE else 2)
        seconds[name].append(time.perf_counter() - start)

    interleave("from text", {name: partial(turn, name) for name in seconds}, rounds, failures)
    speeds = [
        [name, spread(times, ".2f"), f"{median(seconds[ALONE]) / median(times):.2f}x"]
        for name, times in seconds.items()
    ]
    shares = []
    for ranks in (2, 4, 8):
        counts = [list(rank.values()) for rank in train(ranks, "--epochs", 1).answer["ranks"]]
        fullest = ranks * np.max(counts, axis=0) / np.sum(counts, axis=0)
        shares.append([ranks, *(f"{share:.2f}/N" for share in fullest)])
    title = f"From {PARTS} parts of text to a model, with one thread each"
    return [
        *table(title, "run | seconds, start to exit | speed-up", speeds),
        *table("The fullest rank's share", "ranks | bytes parsed | non-zeros", shares),
    ]


def peaks(command: Command, job: Job, ranks: int) -> list[int]:
    """The fullest rank's, in a run that validates and saves a checkpoint, and in its resumption."""
    checkpoint = command.scratch / "checkpoint"
    files = ["--data", job.data, "--labels", job.labels, "--model", command.scratch / "model"]
    flags = ["--hidden", ",".join(map(str, job.hidden)), "--batch-size", job.batch_size]
    flags += ["--device", "cpu", "--threads", 1, "--shard-first-layer", "--quiet"]
    flags += ["--checkpoint", checkpoint, "--checkpoint-every", 3600, "--resume"]
    found = []
    for epochs in (2, 3):
        words = [*mpirun(ranks), *processes.METER, command.program, *files, *flags]
        output = subprocess.check_output([*map(str, words), "--epochs", str(epochs)], text=True)
        found.append(max(int(line.split()[1]) for line in output.splitlines() if line))
    checkpoint.unlink()
    return found


def memory(command: Command, job: Job) -> list[str]:
    """The table's part is what a first layer of one unit saves."""
    job = job.on_first(job.rows // 10, command.scratch / "tenth")
    slim = replace(job, hidden=(1, *job.hidden[1:]))
    rows = []
    alone = 0
    for ranks in (1, 2, 4, 8):
        fresh, resumed = peaks(command, job, ranks)
        part = max(fresh, resumed) - max(peaks(command, slim, ranks))
        alone = alone or part
        rows.append([ranks, *map(megabytes, (fresh, resumed, part)), f"1/{alone / part:.2f}"])
    columns = "ranks | peak MB, from the start | resumed | the table's part | of one process's"
    return table("The fullest rank's memory on click, sharded", columns, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path, help="for the workloads and temporary files")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["speed", "text", "memory"])
    options = parser.parse_args()
    job = workload_job(options.folder / "workloads", workloads.CLICK, "cpu")
    failures: list[str] = []
    with TemporaryDirectory(dir=options.folder) as scratch:
        command = Command(options.program.resolve(), Path(scratch))
        parts = {
            "speed": lambda: speed(command, job, options.rounds, failures),
            "text": lambda: from_text(command, job, options.rounds, failures),
            "memory": lambda: memory(command, job),
        }
        for name in [options.only] if options.only else parts:
            print("\n".join(parts[name]()), flush=True)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
