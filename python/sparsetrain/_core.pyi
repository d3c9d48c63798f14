"""The public C++ API, as far as the estimators need it. Paths are bytes.

An InputError becomes a ValueError, and any other Error a RuntimeError. Long calls release the GIL,
and one thread at a time may use a Trainer or a Model.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Columns, offsets, indices and values: contiguous arrays of 32 or 64 bits.
_Matrix: TypeAlias = tuple[int, NDArray[Any], NDArray[Any], NDArray[Any]]

version: str

class Schema:
    def __init__(
        self, features: int, task: str, classes: list[bytes], label_columns: int, /
    ) -> None: ...
    @property
    def features(self) -> int: ...
    @property
    def task(self) -> str: ...
    def output_names(self) -> list[bytes]:
        """A binary model has two, for its one output."""

class Rows:
    def __init__(
        self,
        schema: Schema,
        features: _Matrix,
        labels: _Matrix | None,
        weights: NDArray[np.float64] | None,
        /,
    ) -> None: ...

class Trainer:
    def __init__(self, schema: Schema, options: dict[str, Any], init: bytes, /) -> None: ...
    def fit(
        self,
        rows: Rows,
        options: dict[str, Any],
        after_epoch: Callable[[float, float | None], bool],
        /,
    ) -> list[str]:
        """Returns warnings. `after_epoch` takes the loss and any validation score, and may stop."""
    def warnings(self) -> list[str]: ...
    def update(self, rows: Rows, batch_size: int, /) -> float: ...
    def save(self, path: bytes, checkpoint: bool, /) -> None: ...

class Model:
    def __init__(self, path: bytes, options: dict[str, Any], /) -> None: ...
    def warnings(self) -> list[str]: ...
    def predict(
        self,
        rows: Rows,
        options: dict[str, Any],
        values: NDArray[np.float32],
        items: NDArray[np.int64],
        /,
    ) -> None: ...

def verified_schema(path: bytes, /) -> Schema: ...
def require_writable(path: bytes, /) -> None: ...
