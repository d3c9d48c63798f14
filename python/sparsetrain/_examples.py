"""Rows on their way from SciPy to the library. The caller's arrays are only ever read."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from . import _core
from ._weights import Weights

Matrix: TypeAlias = Any  # SciPy has no annotations.


def _as_real(values: NDArray[Any]) -> NDArray[Any]:
    return np.require(values, np.float32 if values.dtype == np.float32 else np.float64, ["C", "A"])


def as_csr(matrix: Matrix) -> Matrix:
    """Takes an array or CSR. SciPy's astype is avoided, since it may sort a matrix in place."""
    if not scipy.sparse.issparse(matrix):
        return scipy.sparse.csr_array(_as_real(matrix))
    shell = scipy.sparse.csr_array(matrix.shape)
    shell.data = _as_real(matrix.data)
    shell.indices = np.require(matrix.indices, requirements=["C", "A"])
    shell.indptr = np.require(matrix.indptr, requirements=["C", "A"])
    return shell


def checked_weights(weights: ArrayLike | None, rows: int) -> NDArray[np.float64] | None:
    if weights is None:
        return None
    checked: NDArray[np.float64] = check_array(
        weights, dtype=np.float64, order="C", ensure_2d=False, input_name="sample_weight"
    )
    if checked.shape != (rows,):
        raise ValueError(f"sample_weight has shape {checked.shape}. Give one weight for each row.")
    if checked.min() < 0 or checked.max() == 0:
        raise ValueError("sample_weight must have no weight below zero, and some above.")
    return checked


@dataclass(frozen=True)
class Examples:
    features: Matrix
    labels: Matrix = None  # a column for each class or output
    weights: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return int(self.features.shape[0])

    def view(self, model: Weights, start: int = 0, stop: int | None = None) -> _core.Rows:
        def part(matrix: Matrix) -> tuple[int, NDArray[Any], NDArray[Any], NDArray[Any]]:
            offsets = matrix.indptr[start : None if stop is None else stop + 1]
            return matrix.shape[1], offsets, matrix.indices, matrix.data

        labels = None if self.labels is None else part(self.labels)
        weights = None if self.weights is None else self.weights[start:stop]
        try:
            return _core.Rows(
                model.schema, part(self.features), labels, weights, model.already_hashed
            )
        except ValueError:
            if start == 0:
                raise
        return self.view(model)  # It fails too, and counts the rows as the caller does.

    def checked(self, model: Weights) -> "Examples":
        """Call it before rows move, so that an error names the right one."""
        self.view(model)
        return self

    def take(self, rows: NDArray[np.intp]) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        return Examples(self.features[rows], self.labels[rows], weights)

    def merged(self) -> "Examples":
        """Each different row once, with all its weight, in an order that its contents decide."""
        both = scipy.sparse.hstack([self.features, self.labels], format="csr").astype(np.float32)
        both.sum_duplicates()
        both.eliminate_zeros()
        weights = np.ones(len(self)) if self.weights is None else self.weights
        alike = defaultdict(list)
        for row in np.flatnonzero(weights):
            part = slice(both.indptr[row], both.indptr[row + 1])
            key = both.indices[part].astype(np.int64).tobytes(), both.data[part].tobytes()
            alike[key].append(row)
        groups = [alike[key] for key in sorted(alike)]
        firsts = self.take(np.array([rows[0] for rows in groups]))
        return replace(firsts, weights=np.array([weights[rows].sum() for rows in groups]))
