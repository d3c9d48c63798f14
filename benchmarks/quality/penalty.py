"""What each kind of L2 penalty gives and costs, on generated clicks with many rare ids. Prints
Markdown.

Usage: penalty.py PROGRAM
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special

from benchmarks.common import processes
from benchmarks.common.markdown import table

ID_SIZES = (8, 20, 50, 200, 1000, 3000, 10_000, 30_000, 60_000, 100_000)
ROWS, ROUNDS = 100_000, 21
PENALTIES = {
    "none": [],
    **{kind: ["--l2", "3e-4", "--penalize", kind] for kind in ("touched", "scaled", "all")},
}


def save_clicks(folder: Path) -> None:
    """Each id has an effect of its own, and each pair of ids a joint one."""
    random = np.random.default_rng(0)
    ids = np.stack(
        [((size + 1) ** random.random(2 * ROWS)).astype(int) - 1 for size in ID_SIZES], 1
    )
    ids += np.cumsum([0, *ID_SIZES[:-1]])
    vectors = random.normal(0, 0.3, (sum(ID_SIZES), 4))[ids]
    pairs = (vectors.sum(1) ** 2 - (vectors**2).sum(1)).sum(1) / 4
    logits = random.normal(0, 0.5, sum(ID_SIZES))[ids].sum(1) + pairs
    y = random.random(2 * ROWS) < scipy.special.expit(logits - logits.mean() - 2.5)
    offsets = np.arange(2 * ROWS + 1) * len(ID_SIZES)
    x = scipy.sparse.csr_array(
        (np.ones(ids.size, "f4"), ids.ravel(), offsets), (2 * ROWS, sum(ID_SIZES))
    )
    for side, rows in (("train", slice(ROWS)), ("test", slice(ROWS, None))):
        scipy.sparse.save_npz(folder / f"{side}.npz", x[rows])
        np.save(folder / f"{side}.npy", y[rows])


def measure(program: str, folder: Path) -> None:
    def run(action: str, side: str, *flags: object) -> Any:
        files = ["--data", folder / f"{side}.npz", "--labels", folder / f"{side}.npy"]
        return processes.run(
            [program, action, *files, "--model", folder / "m", "--device", "cpu", "--json", *flags]
        ).answer

    def train(kind: str, *flags: object) -> Any:
        return run(
            "train",
            "train",
            "--hidden",
            64,
            "--batch-size",
            512,
            "--lr",
            0.004,
            *PENALTIES[kind],
            *flags,
        )

    save_clicks(folder)
    losses, seconds = {}, {kind: list[float]() for kind in PENALTIES}
    for kind in PENALTIES:
        history = train(
            kind,
            "--epochs",
            12,
            "--schedule",
            "cosine",
            "--monitor",
            "val_log_loss",
            "--patience",
            12,
        )
        losses[kind] = run("evaluate", "test")["log_loss"]
        if kind == "all":  # It is far slower than any noise.
            seconds[kind] = [min(epoch["seconds"] for epoch in history["epochs"])]
    # Noise only slows an epoch, so each run counts by its fastest.
    for turn in range(ROUNDS):
        for kind in ["none", "scaled", "touched"][:: 1 if turn % 2 else -1]:
            epochs = train(kind, "--epochs", 10, "--validation-split", 0)["epochs"]
            seconds[kind].append(min(epoch["seconds"] for epoch in epochs[1:]))
    steps = {kind: median(times) / median(seconds["none"]) for kind, times in seconds.items()}
    rows = [
        [kind, f"{loss:.4f}", f"{loss / losses['all']:.3f}x", f"{steps[kind]:.2f}x"]
        for kind, loss in losses.items()
    ]
    print(
        "\n".join(
            table(
                "Penalties on generated clicks",
                "`--penalize` | test log loss | over `all`'s | a step's time, over none's",
                rows,
            )
        )
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as scratch:
        measure(sys.argv[1], Path(scratch))
