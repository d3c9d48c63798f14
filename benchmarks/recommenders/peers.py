"""Other recommenders, each tuned on a part of the training histories, and the one evaluator."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from implicit.cpu.als import AlternatingLeastSquares
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

Matrix = Any
Array = NDArray[Any]
Scorer = Callable[[slice], Array]  # [some users, items]
K = 20
MOST_ITEMS_FOR_EASE = 20_000  # It inverts a matrix of items by items.


def recall(best: Array, wanted: Matrix) -> float:
    """The mean share of a user's wanted items that are among the best, where any are wanted."""
    wanted = scipy.sparse.csr_array(wanted != 0)[: len(best)]
    hits = wanted[np.arange(len(best))[:, None], best].sum(axis=1)
    counts = wanted.sum(axis=1)
    return float(np.mean(hits[counts > 0] / counts[counts > 0]))


def best_unseen(scorer: Scorer, seen: Matrix) -> Array:
    blocks = []
    for first in range(0, seen.shape[0], 512):
        users = slice(first, min(first + 512, seen.shape[0]))
        scores = np.array(scorer(users), np.float32)
        scores[seen[users].nonzero()] = -np.inf
        blocks.append(np.argpartition(scores, -K, axis=1)[:, -K:].copy())
    return np.concatenate(blocks)


def _tuned(fit: Callable[..., Scorer], settings: Iterable[tuple[float, ...]], x: Matrix) -> Array:
    """Holds out a fifth of the first users' items, and refits the best setting on everything."""
    asked = min(3000, x.shape[0])
    held = x.copy()
    held.data *= np.random.default_rng(0).random(x.nnz) < 0.2
    held.data[x.indptr[asked] :] = 0
    kept = x - held
    best = max(settings, key=lambda each: recall(best_unseen(fit(kept, *each), kept[:asked]), held))
    return best_unseen(fit(x, *best), x)


def popularity(x: Matrix) -> Array:
    counts = np.bincount(x.indices, minlength=x.shape[1])
    return best_unseen(lambda users: np.tile(counts, (users.stop - users.start, 1)), x)


def _fit_ease(x: Matrix, penalty: float) -> Scorer:
    # With fewer users than items, Woodbury's identity gives the same inverse from a smaller one.
    few_users = x.shape[0] < x.shape[1]
    gram = (x @ x.T if few_users else x.T @ x).toarray()
    inverse = scipy.linalg.inv(gram + penalty * np.eye(len(gram), dtype=np.float32))
    if few_users:
        solved = inverse @ x
        diagonal = 1 - np.asarray(x.multiply(solved).sum(axis=0)).ravel()
        return lambda users: x[users].toarray() - penalty * solved[users] / diagonal
    return lambda users: x[users].toarray() - x[users] @ inverse / inverse.diagonal()


def ease(x: Matrix) -> Array | None:
    if x.shape[1] > MOST_ITEMS_FOR_EASE:
        return None
    return _tuned(_fit_ease, [(10,), (30,), (100,), (300,)], x)


def _fit_als(x: Matrix, alpha: float, penalty: float) -> Scorer:
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(128, penalty, alpha, iterations=10, random_state=0)
        model.fit(x, show_progress=False)
    return lambda users: model.user_factors[users] @ model.item_factors.T


def als(x: Matrix) -> Array:
    return _tuned(_fit_als, [(10, 10), (40, 30), (100, 100)], x)
