"""What other runtimes need of a model."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._weights import as_file

if TYPE_CHECKING:
    from ._estimator import SparseMLP

Model: TypeAlias = "SparseMLP | str | os.PathLike[str]"


@contextmanager
def _file_of(model: Model) -> Iterator[bytes]:
    if isinstance(model, str | os.PathLike):
        Path(model).resolve(strict=True)
        yield os.fsencode(model)
    else:
        with as_file(model._file()) as path:
            yield path


def hashed_columns(model: Model, ids: Iterable[str | int]) -> NDArray[np.int32]:
    """The feature to which a model that was trained with --hash-features sends each id or index."""
    names = [str(each).encode(errors="surrogateescape") for each in ids]
    with _file_of(model) as file:
        return np.array(_core.verified_schema(file).hashed_columns(names), np.int32)


def export_onnx(
    model: Model,
    path: str | os.PathLike[str],
    *,
    logits: bool = False,
    already_hashed: bool = False,
) -> None:
    """Writes a fitted estimator or a model file as an ONNX graph. It needs the onnx package.

    The graph takes the `indices`, `offsets` and `values` of a CSR matrix, and gives `scores`:
    probabilities, a regression's values or, with `logits`, logits. It does not hash, so a model
    that does needs `already_hashed`: the promise that its indices will come from `hashed_columns`.
    """
    from ._onnx import onnx_files

    target = os.fsencode(path)
    with _file_of(model) as file:
        if os.path.exists(target) and os.path.samefile(file, target):
            raise ValueError(f"{path}: the graph would replace the model. Name another file.")
        _core.verified_schema(file)
        _core.require_replaceable(target, "onnx")
        real = Path(path).resolve()
        files = onnx_files(Path(os.fsdecode(file)), real.name, logits, already_hashed)
    for name, pieces in files.items():
        _core.save_file(os.fsencode(real.with_name(name)), pieces, target)
