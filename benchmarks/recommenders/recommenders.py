"""Recall on real histories with the default flags, beside popularity, EASE and ALS, and the costs
of a million items. Prints Markdown."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse

from benchmarks.common import processes
from benchmarks.common.markdown import table
from benchmarks.recommenders import peers, scale

DATA_SETS = ("citeulike", "gowalla", "amazon_cds")
PEERS: dict[str, Callable[[peers.Matrix], peers.Array | None]] = {
    "popularity": peers.popularity,
    "EASE": peers.ease,
    "ALS": peers.als,
}


def run_command(program: Path, data: Path, scratch: Path) -> peers.Array:
    common = ["--data", data, "--model", scratch / "model", "--device", "cpu", "--json"]
    processes.run([program, *common, "--labels", data])
    processes.run(
        [program, "predict", *common, "--top-k", peers.K, "--output", scratch / "best.npy"]
    )
    return np.asarray(np.load(scratch / "best.npy"))


def measure(program: Path, folder: Path, scratch: Path, with_peers: bool) -> list[str]:
    data = folder / "x_train.npz"
    x = scipy.sparse.csr_matrix(scipy.sparse.load_npz(data), dtype=np.float32)
    wanted = scipy.sparse.load_npz(folder / "y_test.npz")
    contestants: list[Callable[[], peers.Array | None]] = [
        partial(run_command, program, data, scratch)
    ]
    contestants += [partial(peer, x) for peer in PEERS.values() if with_peers]
    cells = [folder.name]
    for contestant in contestants:
        start = time.perf_counter()
        best = contestant()
        seconds = time.perf_counter() - start
        cells.append(
            "too many items"
            if best is None
            else f"{peers.recall(best, wanted):.4f} ({seconds:.0f} s)"
        )
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("folder", type=Path, help="holds data/NAME/x_train.npz and y_test.npz")
    parser.add_argument("--only", nargs="+", choices=[*DATA_SETS, "retrieval", "ranking"])
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory(dir=options.build) as name:
        scratch, with_peers = Path(name), not options.no_peers
        rows = [
            measure(
                options.build / "sparsetrain", options.folder / "data" / each, scratch, with_peers
            )
            for each in DATA_SETS
            if each in (options.only or DATA_SETS)
        ]
        columns = " | ".join(["data set", "sparsetrain", *(PEERS if with_peers else [])])
        print("\n".join(table("Recall@20 on the test items", columns, rows)), flush=True)
        parts = [
            part
            for part in (scale.retrieval, scale.ranking)
            if not options.only or part.__name__ in options.only
        ]
        rows = [row for part in parts for row in part(options.build, scratch)]
        print("\n".join(table("At scale", "what | times | ratio", rows)))


if __name__ == "__main__":
    main()
