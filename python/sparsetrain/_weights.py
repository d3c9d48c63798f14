"""A network's weights, in whichever form the next call needs them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._locks import Locks

Options = dict[str, Any]
MEMORY_FILES = "/proc/self/fd/"

# No holder may ask for one of these again, or warn: a fork that is waiting would wait for ever.
_LOCKS = Locks(fork_waits=True)


@contextmanager
def as_file(contents: bytes) -> Iterator[bytes]:
    """The file is in memory, so no disk can be too full for it."""
    with open(_core.memory_file(), "wb") as file:
        file.write(contents)
        file.flush()
        yield f"{MEMORY_FILES}{file.fileno()}".encode()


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

    def __init__(
        self,
        schema: _core.Schema,
        file: bytes = b"",
        checkpoint: bytes = b"",
        already_hashed: bool = False,
    ) -> None:
        self.schema = schema
        self.already_hashed = already_hashed
        self._file = file  # Empty while the trainer is ahead of it.
        self._checkpoint = checkpoint  # Stands for the trainer, after unpickling.
        self._trainer: tuple[Options, _core.Trainer] | None = None
        self._model: tuple[Options, _core.Model] | None = None
        self._predictor: _core.Predictor | None = None

    @classmethod
    def of_file(cls, file: bytes) -> "Weights":
        with as_file(file) as path:
            return cls(_core.verified_schema(path), file)

    def __getstate__(self) -> Options:
        with _LOCKS.of(self):
            files = {"file": self._latest_file(), "checkpoint": self._latest_checkpoint()}
        return files | {"already_hashed": self.already_hashed}

    def __setstate__(self, state: Options) -> None:
        with as_file(state["file"]) as path:
            Weights.__init__(self, _core.verified_schema(path), **state)

    def file(self) -> bytes:
        with _LOCKS.of(self):
            return self._latest_file()

    def update(
        self, options: Options, rows: _core.Rows, batch_size: int
    ) -> tuple[float, list[str]]:
        """Returns the loss and new warnings. If it fails, the weights are as they were."""
        with _LOCKS.of(self):
            if self._trainer and self._trainer[0] == options:
                trainer = self._trainer[1]
            else:
                trainer = new_trainer(self.schema, options, self._latest_checkpoint() or self._file)
            told = len(trainer.warnings())
            try:
                loss = trainer.update(rows, batch_size)
                self._adopt(options, trainer)
            except KeyboardInterrupt:  # Python may raise it just after the last step.
                if self._trainer:
                    self._adopt(*self._trainer)
                raise
            return loss, trainer.warnings()[told:]

    def predict(
        self,
        hardware: Options,
        rows: _core.Rows,
        options: Options,
        values: NDArray[np.float32],
        items: NDArray[np.int64],
    ) -> list[str]:
        """Returns new warnings."""
        with _LOCKS.of(self):
            if self._trainer and hardware.items() <= self._trainer[0].items():
                self._trainer[1].predict(rows, options, values, items)
                return []
            model, warned = self._model_on(hardware)
            model.predict(rows, options, values, items)
        return warned

    def recommend(
        self, hardware: Options, rows: _core.Rows, options: Options
    ) -> "_core._Predictions":
        with _LOCKS.of(self):
            model, warned = self._model_on(hardware)
            found = model.recommend(rows, options)
        found[-1].extend(warned)
        return found

    def predictor(self) -> _core.Predictor:
        with _LOCKS.of(self):
            if self._predictor is None:
                with as_file(self._latest_file()) as path:
                    self._predictor = _core.Predictor(path, False)
            return self._predictor

    def _model_on(self, hardware: Options) -> tuple[_core.Model, list[str]]:
        if self._model and self._model[0] == hardware:
            return self._model[1], []
        self._model = None
        with as_file(self._latest_file()) as path:
            self._model = hardware, _core.Model(path, hardware)
        return self._model[1], self._model[1].warnings()

    def _adopt(self, options: Options, trainer: _core.Trainer) -> None:
        self._trainer, self._model, self._predictor = (options, trainer), None, None
        self._file = self._checkpoint = b""

    def _latest_file(self) -> bytes:
        if not self._file and self._trainer:
            self._file = self._trainer[1].file(False)
        return self._file

    def _latest_checkpoint(self) -> bytes:
        return self._trainer[1].file(True) if self._trainer else self._checkpoint
