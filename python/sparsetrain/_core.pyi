"""The public C++ API, as far as the estimators need it. Paths are bytes.

An InputError becomes a ValueError, and any other Error a RuntimeError. Long calls release the GIL,
and one thread at a time may use a Trainer or a Model.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Columns, offsets, indices and values: contiguous arrays of 32 or 64 bits.
_Matrix: TypeAlias = tuple[int, NDArray[Any], NDArray[Any], NDArray[Any]]

# The values in a row, the values as float32, any items as int64, the rows' ids, and warnings.
_Predictions: TypeAlias = tuple[int, bytearray, bytearray, list[bytes], list[str]]

version: str

class Schema:
    def __init__(
        self,
        features: int,
        task: str,
        classes: list[bytes],
        label_columns: int,
        metadata: dict[str, str],
        /,
    ) -> None: ...
    @property
    def features(self) -> int: ...
    @property
    def task(self) -> str: ...
    @property
    def metadata(self) -> dict[str, str]: ...
    def fields(self) -> dict[str, str]:
        """The roles of the columns that the model looks for, by their names."""
    def hashed_columns(self, ids: list[bytes], /) -> list[int]: ...
    def output_names(self) -> list[bytes]:
        """A binary model has two, for its one output."""

class Rows:
    def __init__(
        self,
        schema: Schema,
        features: _Matrix,
        labels: _Matrix | None,
        weights: NDArray[np.float64] | None,
        already_hashed: bool,
        /,
    ) -> None: ...
    @staticmethod
    def of_log(
        stream: object, columns: dict[str, Any], model: Schema | None, trains: bool, /
    ) -> Rows: ...
    def schema(self) -> Schema: ...
    def columns_in_use(self) -> list[str]: ...

class Table:
    def __init__(self, stream: object, columns: dict[str, Any], model: Schema | None, /) -> None:
        """`stream` is a capsule of Arrow's C stream interface."""
    def arrays(self, copy: Callable[[memoryview], NDArray[Any]], /) -> _Matrix: ...
    def schema(self, outputs: Schema, target: list[str], /) -> Schema: ...
    def notes(self) -> list[str]: ...
    def warnings(self) -> list[str]: ...

class _Scorer:
    def predict(
        self,
        rows: Rows,
        options: dict[str, Any],
        values: NDArray[np.float32],
        items: NDArray[np.int64],
        /,
    ) -> None: ...

class Trainer(_Scorer):
    def __init__(self, schema: Schema, options: dict[str, Any], init: bytes, /) -> None: ...
    def fit(
        self,
        rows: Rows,
        options: dict[str, Any],
        after_epoch: Callable[[float, float | None], bool],
        /,
    ) -> tuple[list[str], BaseException | None, str]:
        """`after_epoch` takes the loss and any validation score, and may stop the fit.

        Returns warnings, any exception that ended the fit once it had weights worth keeping, and
        the history as the command's JSON.
        """
    def warnings(self) -> list[str]: ...
    def update(self, rows: Rows, batch_size: int, /) -> float: ...
    def file(self, checkpoint: bool, /) -> bytes: ...

class Model(_Scorer):
    def __init__(self, path: bytes, options: dict[str, Any], /) -> None: ...
    def warnings(self) -> list[str]: ...
    def recommend(self, rows: Rows, options: dict[str, Any], /) -> _Predictions: ...

class Predictor:
    def __init__(self, path: bytes, index: bool, /) -> None: ...
    def recommend(self, rows: Rows, options: dict[str, Any], /) -> _Predictions: ...
    def similar_items(
        self, items: list[bytes] | None, options: dict[str, Any], /
    ) -> _Predictions: ...
    def user_vectors(self, rows: Rows, options: dict[str, Any], /) -> _Predictions: ...
    def item_vectors(self, options: dict[str, Any], /) -> _Predictions: ...
    def score_candidates(
        self, context: object, candidates: object, options: dict[str, Any], /
    ) -> _Predictions: ...

def build_index(
    model: bytes, rows: Rows | None, recall: float, threads: int, /
) -> dict[str, float]: ...
def verified_schema(path: bytes, /) -> Schema: ...
def require_replaceable(path: bytes, kind: Literal["model", "onnx"], /) -> None: ...
def save_file(path: bytes, pieces: Iterable[bytes | memoryview], like: bytes, /) -> None: ...
def parameter_names() -> dict[str, str]:
    """By the command's flags."""

def memory_file() -> int: ...
