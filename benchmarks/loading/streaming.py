"""Trains on part files of ten times the memory limit, under a cap, beside the same run in memory.
Prints Markdown."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
import scipy.sparse

from benchmarks.common import processes, workloads
from benchmarks.common.markdown import megabytes, spread, table
from benchmarks.common.processes import ContestantFailed, Finished
from benchmarks.loading.memory_cap import capped, forget_cached

WORKLOAD = workloads.CLICK
COPIES = 4
PART_ENDS = (0, 0.1, 0.3, 0.6, 1)  # of each copy's rows
TIMES_THE_LIMIT = 10
FORMATS = {"npz": "CSR .npz", "svm": "LIBSVM"}
ENDINGS = {"npz": "npz", "labels": "npy", "svm": "svm"}  # by folder


def write_parts(program: Path, folder: Path) -> int:
    """Returns the bytes that their features take in memory."""
    done = folder / "bytes"
    if done.exists():
        return int(done.read_text())
    for name in ENDINGS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    x, y = workloads.generate(WORKLOAD)
    for part, (begin, end) in enumerate(pairwise(int(at * len(y)) for at in PART_ENDS)):
        first = [folder / f"{name}/part-0-{part}.{ending}" for name, ending in ENDINGS.items()]
        scipy.sparse.save_npz(first[0], x[begin:end], compressed=False)
        np.save(first[1], y[begin:end])
        convert = [program, "convert", first[0], first[2], "--labels", first[1], "--quiet"]
        subprocess.run(list(map(str, convert)), check=True)
        for copy in range(1, COPIES):
            for path in first:
                shutil.copyfile(path, path.with_name(f"part-{copy}-{part}{path.suffix}"))
    done.write_text(str(COPIES * 8 * (x.nnz + len(y))))
    return int(done.read_text())


@dataclass(frozen=True)
class Run:
    program: Path
    folder: Path
    form: str
    epochs: int
    hidden: str
    parts: str = ""  # a pattern, or empty for all

    def train(self, *flags: object, before: Sequence[str] = ()) -> Finished:
        folders = {"--data": self.form} | ({"--labels": "labels"} if self.form == "npz" else {})
        command: list[object] = [*before, self.program, *flags, "--json", "--quiet"]
        for flag, name in folders.items():
            forget_cached(self.folder / name)
            command += [flag, self.folder / name / self.parts]
        model = self.folder / "model.safetensors"
        command += ["--lr", "0.001", "--scale", "none", "--hidden", self.hidden, "--model", model]
        command += ["--batch-size", WORKLOAD.batch_size, "--epochs", self.epochs]
        finished = processes.run([*command, "--validation-split", 0, "--device", "cpu"])
        model.unlink()
        return finished


def require_real_cap(run: Run, cap: int) -> None:
    with capped(cap) as prefix:
        try:
            run.train(before=prefix)
        except ContestantFailed as refusal:
            print(f"Under the cap with no limit: {refusal}", file=sys.stderr)
            return
    sys.exit("The data fits under the cap, so the comparison would show nothing.")


def steady_seconds(finished: Finished) -> float:
    return float(median(epoch["seconds"] for epoch in finished.answer["epochs"][1:]))


def compare(run: Run, limit: int, rounds: int) -> list[list[str]]:
    model_bytes = replace(run, form="npz", epochs=1, parts="part-0-0.*").train().peak_bytes
    cap = model_bytes + limit
    require_real_cap(run, cap)
    pairs = []
    for _ in range(rounds):
        in_memory = run.train()
        with capped(cap) as prefix:
            pairs.append((in_memory, run.train("--memory-limit", limit, before=prefix)))

    def cells(measure: Callable[[Finished], float]) -> list[str]:
        ratios = [measure(held) / measure(streamed) for held, streamed in pairs]
        seconds = [f"{median(map(measure, side)):.2f} s" for side in zip(*pairs, strict=True)]
        return [*seconds, spread(ratios, ".0%")]

    name = FORMATS[run.form]
    peaks = [megabytes(finished.peak_bytes) for finished in pairs[-1]]
    losses = [f"{finished.answer['epochs'][0]['loss']:.4f}" for finished in pairs[-1]]
    return [
        [name, "a steady epoch", *cells(steady_seconds)],
        [name, f"the whole process, {run.epochs} epochs", *cells(lambda done: done.seconds)],
        [name, f"peak MB (the cap: {megabytes(cap)})", *peaks, ""],
        [name, "first epoch's loss", *losses, ""],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path, help="for 2 GB of parts, which are kept")
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--epochs", type=int, default=3, help="2 or more")
    parser.add_argument("--hidden", default=",".join(map(str, WORKLOAD.hidden)))
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    data_bytes = write_parts(flags.program, flags.folder)
    limit = data_bytes // TIMES_THE_LIMIT
    rows = []
    for form in flags.formats:
        run = Run(flags.program, flags.folder, form, flags.epochs, flags.hidden)
        rows += compare(run, limit, flags.rounds)
    title = f"{megabytes(data_bytes)} MB of features, under a limit of {megabytes(limit)} MB"
    print("\n".join(table(title, "parts | measure | in memory | streamed | speed", rows)))


if __name__ == "__main__":
    main()
