"""A million generated items: validation, the index, and the candidates of a ranking model."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from benchmarks.common import processes

ITEMS, CLUSTER, USERS, HISTORY, QUERIES = 1_000_000, 200, 400_000, 24, 500
CANDIDATES, USER_COLUMNS, ITEM_COLUMNS = 500, 200, 4


def _histories(users: int, seed: int) -> scipy.sparse.csr_array:
    """Each user likes one cluster or two, and the first items of a cluster are its popular ones."""
    random = np.random.default_rng(seed)
    tastes = random.integers(ITEMS // CLUSTER, size=(users, 2))
    tastes[::2, 1] = tastes[::2, 0]
    places = (CLUSTER * random.random((users, HISTORY)) ** 1.5).astype(int)
    items = np.random.default_rng(0).permutation(ITEMS)[
        np.tile(tastes, HISTORY // 2) * CLUSTER + places
    ]
    pairs = np.repeat(np.arange(users), HISTORY), items.ravel()
    return scipy.sparse.csr_array((np.ones(items.size, "f4"), pairs), (users, ITEMS)).sign()


def retrieval(build: Path, scratch: Path) -> list[list[str]]:
    data, queries, model = scratch / "x.npz", scratch / "queries.npz", scratch / "model"
    scipy.sparse.save_npz(data, _histories(USERS, 1), compressed=False)
    scipy.sparse.save_npz(queries, _histories(QUERIES, 2))
    common = ["--data", data, "--model", model, "--json"]
    fit = processes.run([build / "sparsetrain", *common, "--labels", data, "--device", "cpu"])
    looks = fit.answer.get("validations", fit.answer["epochs"])
    validation = sum(look["validation_seconds"] for look in looks)
    training = sum(epoch["seconds"] for epoch in fit.answer["epochs"]) - validation
    built = processes.run([build / "sparsetrain", "index", *common])
    timed = processes.run([build / "serving_benchmark", "index", model, queries]).answer
    exact, found = np.reshape(timed["items"], (2, QUERIES, -1))
    recall = np.mean((exact[:, :, None] == found[:, None, :]).any(axis=2))
    scan, search = (1000 * seconds / QUERIES for seconds in timed["seconds"])
    return [
        [
            "validation, over training",
            f"{validation:.1f} s / {training:.0f} s",
            f"{validation / training:.2f}",
        ],
        ["building the index", f"{built.seconds:.0f} s", ""],
        [
            f"top 20: exact, over the index at recall {recall:.3f}",
            f"{scan:.1f} ms / {search:.3f} ms",
            f"{scan / search:.0f}x",
        ],
    ]


def ranking(build: Path, scratch: Path) -> list[list[str]]:
    data, model = scratch / "clicks.csv", scratch / "ranker"
    cells = np.random.default_rng(0).integers(5, size=(4000, USER_COLUMNS + ITEM_COLUMNS))
    frame = pd.DataFrame(np.char.add("v", cells.astype(str))).add_prefix("c")
    frame.assign(click=(cells[:, 0] > cells[:, -1]).astype(int)).to_csv(data, index=False)
    processes.run(
        [build / "sparsetrain", "--data", data, "--target", "click", "--model", model, "--json"]
    )
    timed = processes.run([build / "serving_benchmark", "candidates", model, CANDIDATES]).answer
    np.testing.assert_allclose(timed["scores"][0], timed["scores"][1], atol=1e-5)
    apart, together = 1000 * np.median(timed["seconds"], axis=1)
    return [
        [
            f"{CANDIDATES} candidates: a call each, over one call",
            f"{apart:.2f} ms / {together:.2f} ms",
            f"{apart / together:.1f}x",
        ]
    ]
