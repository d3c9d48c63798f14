"""A network's weights, in whichever form the next call needs them."""

import os
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core

Options = dict[str, Any]
TEMPORARY = "sparsetrain-"  # how the names of temporary files start


@contextmanager
def as_file(contents: bytes) -> Iterator[bytes]:
    with tempfile.NamedTemporaryFile(prefix=TEMPORARY) as file:
        file.write(contents)
        file.flush()
        yield os.fsencode(file.name)


def saved(trainer: _core.Trainer, checkpoint: bool = False) -> bytes:
    with tempfile.TemporaryDirectory(prefix=TEMPORARY) as folder:
        path = Path(folder, "weights")
        trainer.save(bytes(path), checkpoint)
        return path.read_bytes()


def warn_of(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=2)


def new_trainer(schema: _core.Schema, options: Options, start: bytes) -> _core.Trainer:
    """`start` holds a model, a checkpoint or nothing."""
    if not start:
        return _core.Trainer(schema, options, b"")
    with as_file(start) as path:
        return _core.Trainer(schema, options, path)


class Weights:
    """They rest as the bytes of a model file, and live in a trainer between online updates.

    Any thread may call.
    """

    def __init__(self, schema: _core.Schema, file: bytes = b"", checkpoint: bytes = b"") -> None:
        self.schema = schema
        self._file = file  # Empty while the trainer is ahead of it.
        self._checkpoint = checkpoint  # Stands for the trainer, after unpickling.
        self._trainer: tuple[Options, _core.Trainer] | None = None
        self._model: tuple[Options, _core.Model] | None = None
        self._lock = threading.RLock()

    def __getstate__(self) -> Options:
        with self._lock:
            return {"file": self.file(), "checkpoint": self._latest_checkpoint()}

    def __setstate__(self, state: Options) -> None:
        with as_file(state["file"]) as path:
            Weights.__init__(self, _core.verified_schema(path), **state)

    def file(self) -> bytes:
        with self._lock:
            if not self._file and self._trainer:
                self._file = saved(self._trainer[1])
            return self._file

    def update(self, options: Options, rows: _core.Rows, batch_size: int) -> float:
        with self._lock:
            if self._trainer and self._trainer[0] == options:
                trainer = self._trainer[1]
            else:
                trainer = new_trainer(self.schema, options, self._latest_checkpoint() or self._file)
            told = len(trainer.warnings())
            try:
                loss = trainer.update(rows, batch_size)
            except KeyboardInterrupt:  # Python raises it once the steps are taken.
                self._adopt(options, trainer)
                raise
            self._adopt(options, trainer)
            warn_of(trainer.warnings()[told:])
            return loss

    def predict(
        self,
        hardware: Options,
        rows: _core.Rows,
        options: Options,
        values: NDArray[np.float32],
        items: NDArray[np.int64],
    ) -> None:
        with self._lock:
            if not self._model or self._model[0] != hardware:
                self._model = None
                with as_file(self.file()) as path:
                    self._model = hardware, _core.Model(path, hardware)
                warn_of(self._model[1].warnings())
            self._model[1].predict(rows, options, values, items)

    def _adopt(self, options: Options, trainer: _core.Trainer) -> None:
        self._trainer, self._model = (options, trainer), None
        self._file = self._checkpoint = b""

    def _latest_checkpoint(self) -> bytes:
        return saved(self._trainer[1], checkpoint=True) if self._trainer else self._checkpoint
