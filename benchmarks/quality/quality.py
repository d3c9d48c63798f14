"""Test scores on real data with the default flags and with --tune, beside a tuned linear model and
LightGBM. Prints Markdown."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import processes
from benchmarks.common.markdown import table
from benchmarks.quality import peers
from benchmarks.quality.data_sets import DATA_SETS, Array, DataSet

Contestant = Callable[[DataSet, Path, int], Array]


def run_command(
    program: Path, flags: list[object], data: DataSet, folder: Path, seed: int
) -> Array:
    with TemporaryDirectory() as scratch:
        common = ["--model", Path(scratch, "model"), "--device", "cpu", "--json"]
        processes.run([program, *data.flags(folder), *common, "--seed", seed, *flags])
        output, test = Path(scratch, "scores.npy"), data.files(folder, "test")[0]
        processes.run([program, "predict", *common, "--data", test, "--output", output])
        return np.asarray(np.load(output))


def run_peer(peer: Callable[..., Array], data: DataSet, folder: Path, seed: int) -> Array:
    return peer(data, *data.load(folder, "train"), data.load(folder, "test")[0], seed)


def measure(contestant: Contestant, data: DataSet, folder: Path, seeds: int) -> str:
    labels = data.load(folder, "test")[1]
    start = time.perf_counter()
    score = mean(data.measure(labels, contestant(data, folder, seed)) for seed in range(seeds))
    shown = f"{score:,.0f}" if score > 1000 else f"{score:.4f}"
    return f"{shown} ({(time.perf_counter() - start) / seeds:.1f} s)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path, help="holds data/NAME/ and tables/NAME_train.*")
    parser.add_argument("--only", nargs="+", choices=[data.name for data in DATA_SETS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tune", type=float, default=20, help="seconds; 0 leaves those runs out")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()

    contestants: dict[str, Contestant] = {"default": partial(run_command, options.program, [])}
    if options.tune:
        flags = ["--tune", options.tune]
        contestants[f"`--tune {options.tune:g}`"] = partial(run_command, options.program, flags)
    if not options.no_peers:
        contestants["linear"] = partial(run_peer, peers.linear)
        contestants["LightGBM"] = partial(run_peer, peers.boosting)
    rows = [
        [
            data.name,
            data.score,
            *(measure(each, data, options.folder, options.seeds) for each in contestants.values()),
        ]
        for data in DATA_SETS
        if data.name in (options.only or [data.name])
    ]
    title = f"Test scores and times, as means over {options.seeds} seeds"
    print("\n".join(table(title, " | ".join(["data set", "score", *contestants]), rows)))


if __name__ == "__main__":
    main()
