"""Generates the benchmark workloads, unless they are there: the rows in NAME.npz, the classes in
NAME.npy or the sparse labels in NAME-labels.npz, and the settings in NAME.json.

Usage: workloads.py FOLDER [vast]
"""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse


@dataclass(frozen=True)
class Workload:
    """Each row draws its columns with probability proportional to 1 / rank**skew."""

    name: str
    rows: int
    features: int
    draws: int
    skew: float
    hidden: tuple[int, ...]
    dropout: float
    classes: int
    batch_size: int
    label_draws: int = 0  # if not 0, a row has this many labels, drawn as its columns are


NARROW = Workload("narrow", 20_000, 1_000, 105, 0, (1000, 500, 200), 0.1, 3, 32)
TEXT = Workload("text", 50_000, 130_000, 200, 1, (256,), 0, 20, 128)
CLICK = Workload("click", 500_000, 1_000_000, 39, 1, (128, 64), 0, 2, 1024)
RECSYS = Workload("recsys", 20_000, 40_000, 32, 0.8, (128,), 0, 40_000, 256, label_draws=5)
STANDARD = (NARROW, TEXT, CLICK, RECSYS)

# Never trained: the GPU model counts the work in its batches.
VAST = Workload("vast", 262_144, 100_000_000, 39, 1, (128, 64), 0, 2, 4096)

# The labels are an array of classes, or a sparse matrix of ones.
Problem = tuple[scipy.sparse.csr_array, Any]


def draw_rows(
    workload: Workload, width: int, draws: int, random: np.random.Generator
) -> scipy.sparse.csr_array:
    count = workload.rows * draws
    popularity = np.arange(1.0, width + 1) ** -workload.skew
    ranks = random.choice(width, count, p=popularity / popularity.sum())
    columns = random.permutation(width).astype(np.int32)[ranks]
    values = (random.uniform(0.5, 1.5, count) / np.sqrt(draws)).astype(np.float32)
    offsets = np.arange(0, count + 1, draws, dtype=np.int32)
    rows = scipy.sparse.csr_array((values, columns, offsets), (workload.rows, width))
    rows.sum_duplicates()
    return rows


def generate(workload: Workload) -> Problem:
    """Classes come from a random linear teacher."""
    random = np.random.default_rng(1)
    x = draw_rows(workload, workload.features, workload.draws, random)
    if workload.label_draws:
        return x, draw_rows(workload, workload.classes, workload.label_draws, random).sign()
    scores = x @ random.standard_normal((workload.features, workload.classes), np.float32)
    return x, (scores - scores.mean(axis=0)).argmax(axis=1)


def spread(problem: Problem, factor: int) -> Problem:
    """The same rows in a wider table: each id moves to a random one of its `factor` places."""
    x, y = problem
    rows, features = x.shape
    places = np.arange(features) * factor + np.random.default_rng(2).integers(factor, size=features)
    columns = places.astype(np.int32)[x.indices]
    return scipy.sparse.csr_array((x.data, columns, x.indptr), (rows, features * factor)), y


def files(stem: Path, multilabel: bool) -> tuple[Path, Path]:
    return Path(f"{stem}.npz"), Path(f"{stem}-labels.npz" if multilabel else f"{stem}.npy")


def save_problem(stem: Path, problem: Problem) -> None:
    for path, array in zip(files(stem, scipy.sparse.issparse(problem[1])), problem, strict=True):
        if scipy.sparse.issparse(array):
            scipy.sparse.save_npz(path, array, compressed=False)
        else:
            np.save(path, array)


def ensure(folder: Path, workload: Workload) -> None:
    """The settings are written last, so they mark complete files."""
    settings = folder / f"{workload.name}.json"
    wanted = json.dumps(asdict(workload))
    if not settings.exists() or settings.read_text() != wanted:
        folder.mkdir(parents=True, exist_ok=True)
        save_problem(folder / workload.name, generate(workload))
        settings.write_text(wanted)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], [VAST.name]):
        sys.exit(__doc__)
    for chosen in [VAST] if sys.argv[2:] else STANDARD:
        ensure(Path(sys.argv[1]), chosen)
