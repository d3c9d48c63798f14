"""Times loading beside SciPy and scikit-learn, at two sizes, and prints Markdown.

Usage: loading.py LOAD_BENCHMARK FOLDER
"""

import os
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse

from benchmarks.common import processes
from benchmarks.common.command import NAME
from benchmarks.common.interleave import interleave
from benchmarks.common.markdown import megabytes, spread, table

ROWS, COLUMNS, DRAWS_A_ROW = 25_000, 130_000, 100
GROWTH = 10
ROUNDS = 3
PEER = [sys.executable, str(Path(__file__).with_name("loading_peer.py"))]
FORMATS = {
    "deflated.npz": ("CSR .npz, compressed", "`load_npz`"),
    "stored.npz": ("CSR .npz", "`load_npz`"),
    "text.svm": ("LIBSVM text", "`load_svmlight_file`"),
}


@dataclass
class Loads:
    command: list[str]
    size: list[int]
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    def take_turn(self, path: Path) -> None:
        finished = processes.run([*self.command, path])
        if finished.answer["size"] != self.size:
            raise processes.ContestantFailed(f"it read {finished.answer['size']}, not {self.size}")
        self.seconds.append(finished.answer["seconds"])
        self.peak_bytes = max(self.peak_bytes, finished.peak_bytes)

    @property
    def matrix_bytes(self) -> int:
        """With 32-bit values, indices and offsets, which is the least that a contestant holds."""
        rows, _, nonzeros = self.size
        return 8 * nonzeros + 4 * rows


def write_files(folder: Path) -> dict[int, list[int]]:
    """The larger files repeat the rows of the smaller. Returns the size of each."""
    random = np.random.default_rng(0)
    columns = (COLUMNS ** random.random((ROWS, DRAWS_A_ROW))).astype(np.int32)
    columns[0, 0] = COLUMNS
    values = random.uniform(0.001, 1, columns.size).astype(np.float32)
    offsets = np.arange(0, columns.size + 1, DRAWS_A_ROW, dtype=np.int32)
    x = scipy.sparse.csr_array((values, columns.ravel() - 1, offsets), (ROWS, COLUMNS))
    x.sum_duplicates()
    pairs = [f"{i + 1}:{v:.6g}" for i, v in zip(x.indices.tolist(), x.data.tolist(), strict=True)]
    text = "".join(
        f"{row % 20} {' '.join(pairs[x.indptr[row] : x.indptr[row + 1]])}\n" for row in range(ROWS)
    )
    sizes = {}
    for copies in 1, GROWTH:
        whole = scipy.sparse.vstack([x] * copies, "csr")
        scipy.sparse.save_npz(folder / f"{copies}-deflated.npz", whole)
        scipy.sparse.save_npz(folder / f"{copies}-stored.npz", whole, compressed=False)
        (folder / f"{copies}-text.svm").write_text(text * copies)
        sizes[copies] = [*whole.shape, whole.nnz]
    os.sync()
    return sizes


def table_row(name: str, loads: dict[str, Loads]) -> list[str]:
    ours, small, peer = loads[NAME], loads["small"], loads["peer"]
    title, peer_name = FORMATS[name]
    return [
        title,
        spread(ours.seconds, ".3f"),
        peer_name,
        spread(peer.seconds, ".3f"),
        f"{median(peer.seconds) / median(ours.seconds):.1f}x",
        f"{ours.peak_bytes / ours.matrix_bytes:.2f}x",
        f"{peer.peak_bytes / peer.matrix_bytes:.2f}x",
        f"{median(ours.seconds) / median(small.seconds):.1f}x",
    ]


def measure(program: str, folder: Path) -> int:
    sizes = write_files(folder)
    failures: list[str] = []
    rows = []
    for name in FORMATS:
        loads = {
            NAME: Loads([program], sizes[GROWTH]),
            "small": Loads([program], sizes[1]),
            "peer": Loads(PEER, sizes[GROWTH]),
        }
        turns = {
            who: partial(each.take_turn, folder / f"{1 if who == 'small' else GROWTH}-{name}")
            for who, each in loads.items()
        }
        if interleave(name, turns, ROUNDS, failures) == set(turns):
            rows.append(table_row(name, loads))
    title = (
        f"Loading {sizes[GROWTH][2]:,} non-zeros ({megabytes(loads[NAME].matrix_bytes)} MB) "
        f"on {len(os.sched_getaffinity(0))} cores"
    )
    columns = (
        f"file | seconds | peer | its seconds | {NAME}'s lead | peak over the matrix | the peer's"
        f" | time over that for 1/{GROWTH} of the rows"
    )
    print("\n".join(table(title, columns, rows) + [f"- FAILED: {text}" for text in failures]))
    return 1 if failures else 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with TemporaryDirectory(dir=sys.argv[2]) as scratch:
        sys.exit(measure(sys.argv[1], Path(scratch)))
