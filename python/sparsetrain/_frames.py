"""DataFrames on their way to the library's encoder of tables."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from . import _core
from ._examples import Matrix

Frame: TypeAlias = Any  # of pandas, Polars or pyarrow, none of which need be installed
_SIDE_ROLES = ("target", "id", "user", "item", "value", "time")


def _is_pandas(X: Frame) -> bool:
    return hasattr(X, "iloc")


def is_frame(X: Any) -> bool:
    if _is_pandas(X):
        return bool(X.ndim == 2)
    return hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema")


def names_of(X: Frame) -> list[str]:
    return [str(name) for name in (X.columns if _is_pandas(X) else _schema_names(X.schema))]


def _schema_names(schema: Any) -> Iterable[str]:
    names: Iterable[str] = schema.names() if callable(schema.names) else schema.names
    return names


def holds_only_numbers(X: Frame) -> bool:
    """Whether scikit-learn would take it as a matrix."""
    if _is_pandas(X):
        return all(dtype.kind in "biuf" for dtype in X.dtypes) and not X.isna().to_numpy().any()
    if not hasattr(X, "shape"):
        return False
    columns = (np.asarray(X[name]) for name in names_of(X))
    return all(
        column.dtype.kind in "biuf" and column.ndim == 1 and not np.isnan(column).any()
        for column in columns
    )


def input_columns(schema: _core.Schema) -> list[str]:
    """Empty unless the model is of a table."""
    return [name for name, role in schema.fields().items() if role not in _SIDE_ROLES]


def target_names(y: Any) -> list[str]:
    if is_frame(y):
        return names_of(y)
    name = getattr(y, "name", None)
    return [] if name in (None, "") else [str(name)]


def arrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError("This use of a DataFrame needs pyarrow: pip install pyarrow.") from error
    return pyarrow


def _from_pandas(X: Frame) -> Frame:
    pyarrow = arrow()

    def converted(column: Any) -> Any:
        try:
            return pyarrow.array(column, from_pandas=True)
        except (pyarrow.ArrowException, OverflowError):  # as for numbers among words
            return pyarrow.array(column.astype(str).to_numpy(object), mask=column.isna().to_numpy())

    arrays = [converted(X.iloc[:, i]) for i in range(X.shape[1])]
    return pyarrow.Table.from_arrays(arrays, names_of(X))


def _exporting(X: Frame) -> Frame:
    if not is_frame(X):
        raise ValueError(
            f"This model takes a DataFrame with named columns, not {type(X).__name__}."
        )
    return _from_pandas(X) if _is_pandas(X) else X


def stream_of(X: Frame) -> object:
    return _exporting(X).__arrow_c_stream__()


def arrow_table(X: Frame) -> Frame:
    return arrow().table(_exporting(X))


def encoded(
    X: Frame, columns: dict[str, Any], model: _core.Schema | None
) -> tuple[_core.Table, Matrix]:
    table = _core.Table(stream_of(X), columns, model)
    width, offsets, indices, values = table.arrays(np.array)
    return table, scipy.sparse.csr_array((values, indices, offsets), (len(offsets) - 1, width))
