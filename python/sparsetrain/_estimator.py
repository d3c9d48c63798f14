"""What the classifier and the regressor share: fitting, scoring and model files."""

import json
import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ml_dtypes  # noqa: F401  It gives NumPy the bfloat16 that safetensors asks for.
import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors import safe_open
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from . import _core
from ._examples import Examples, Matrix, as_csr, checked_weights
from ._frames import (
    Frame,
    arrow,
    encoded,
    holds_only_numbers,
    input_columns,
    is_frame,
    names_of,
    stream_of,
    target_names,
)
from ._locks import Locks
from ._parameters import WORDING, Parameters
from ._weights import Weights, as_file, new_trainer

if TYPE_CHECKING:
    from typing_extensions import Self

# Predictions go to the library in parts, so that Python sees Ctrl-C between them.
_MOST_ROWS_A_CALL = 8192
_MOST_SCORES_A_CALL = 2**24

_STILL_IMPROVING = "The fit was still improving"  # as the library's warning starts

_TURNS_TO_TRAIN = Locks(fork_waits=False)


class SparseMLP(Parameters, BaseEstimator, ABC):  # type: ignore[misc]
    n_features_in_: int
    n_outputs_: int
    chosen_: str
    n_iter_: int
    loss_: float
    loss_curve_: list[float]
    validation_scores_: list[float] | None

    _weights: Weights
    _seed: int
    _rows_an_update: int | None  # as in the first, since a trainer's penalty is fixed

    @abstractmethod
    def _new_schema(
        self, features: int, y: Matrix, classes: ArrayLike | None, metadata: dict[str, str]
    ) -> _core.Schema:
        """Also notes what it must know of the labels to predict in their terms."""

    @abstractmethod
    def _adopt_schema(self, schema: _core.Schema) -> None:
        """The same for a loaded model."""

    @abstractmethod
    def _checked_labels(self, y: Matrix) -> Matrix: ...

    @abstractmethod
    def _label_matrix(self, y: Matrix) -> Matrix: ...

    def _l2_per_alpha(self, batch_weight: float) -> float:
        return 0.5 / batch_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_weights")

    def fit(self, X: Matrix, y: Matrix, sample_weight: ArrayLike | None = None) -> "Self":
        """Trains for up to `max_iter` epochs.

        Ctrl-C keeps the epochs that are done. An error leaves a fitted estimator as it was.
        """
        with self._draft() as draft:
            notes, ending, has_converged = draft._train(X, y, sample_weight)
            if isinstance(ending, RuntimeError):
                ending.args = (WORDING.of(str(ending)),)
                if self.__sklearn_is_fitted__():
                    raise ending
        if ending:
            raise ending
        WORDING.warn_of(notes)
        if not has_converged:
            message = f"{_STILL_IMPROVING} after max_iter={self.max_iter} epochs."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _train(
        self, X: Matrix, y: Matrix, sample_weight: ArrayLike | None
    ) -> tuple[list[str], BaseException | None, bool]:
        """Returns warnings, what cut the fit short if anything did, and whether it converged."""
        goes_on = self.warm_start and self.__sklearn_is_fitted__()
        examples = self._examples(X, y, sample_weight, None, goes_on)
        start = self._weights
        used = self._settled(len(examples))
        fit_options = used._fit_options()
        if len(examples) <= used._rows_a_batch() and used._sums_over_rows():
            # Every step then sees all rows. Their order, and whether one is repeated or
            # weighted, could show only in the rounding, which training would amplify.
            examples = examples.checked(start).merged()
        batch_weight = float(min(len(examples), used._rows_a_batch()))
        if examples.weights is not None:
            batch_weight *= examples.weights.mean()
            examples = replace(examples, weights=examples.weights / examples.weights.mean())

        seed = self._seed + len(self.loss_curve_)  # A warm start shuffles anew.
        options = used._trainer_options(start.schema.task, seed, self._l2_per_alpha(batch_weight))
        trainer = new_trainer(start.schema, options, start.file())
        self.n_iter_, self.loss_curve_ = 0, [*self.loss_curve_]
        self.validation_scores_ = [] if used.early_stopping else None
        watch = _Convergence(self.tol, self.n_iter_no_change)

        def after_epoch(loss: float, validation_score: float | None) -> bool:
            self._note_epoch(loss, validation_score)
            has_ended = watch.ends_with(-loss if validation_score is None else validation_score)
            return has_ended and not used._library_stops()

        notes, ending, history = trainer.fit(examples.view(start), fit_options, after_epoch)
        self.chosen_ = json.loads(history)["chosen"]
        self._weights = Weights(start.schema, trainer.file(False), b"", start.already_hashed)
        self._rows_an_update = None
        others = [note for note in notes if not note.startswith(_STILL_IMPROVING)]
        return others, ending, others == notes if used._library_stops() else watch.has_ended()

    def _partial_fit(
        self, X: Matrix, y: Matrix, sample_weight: ArrayLike | None, classes: ArrayLike | None
    ) -> None:
        if self._settled(None).early_stopping:
            raise ValueError("partial_fit holds out no rows. Set early_stopping=False.")
        with self._draft() as draft:
            notes = draft._update(X, y, sample_weight, classes)
        WORDING.warn_of(notes)

    def _update(
        self, X: Matrix, y: Matrix, sample_weight: ArrayLike | None, classes: ArrayLike | None
    ) -> list[str]:
        examples = self._examples(X, y, sample_weight, classes, self.__sklearn_is_fitted__())
        weights = self._weights
        used = self._settled(None)
        batch = min(len(examples), used._rows_a_batch())
        if self.shuffle and len(examples) > batch:
            generator = np.random.default_rng([self._seed, len(self.loss_curve_)])
            examples = examples.checked(weights).take(generator.permutation(len(examples)))
        self._rows_an_update = self._rows_an_update or batch
        l2_per_alpha = self._l2_per_alpha(self._rows_an_update)
        options = used._trainer_options(weights.schema.task, self._seed, l2_per_alpha)
        loss, notes = weights.update(options, examples.view(weights), batch)
        self._note_epoch(loss, None)
        return notes

    # Training replaces all attributes at once, so that no thread sees parts of two fits.
    @contextmanager
    def _draft(self) -> Iterator["Self"]:
        with _TURNS_TO_TRAIN.of(self), WORDING.in_errors():
            draft = self._snapshot()
            yield draft
            self.__dict__ = vars(draft).copy()

    def _examples(
        self,
        X: Matrix,
        y: Matrix,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None,
        goes_on: bool,
    ) -> Examples:
        if self._takes_tables() if goes_on else self._should_encode(X):
            X, y = self._table_and_labels(X, y, classes, goes_on)
        else:
            X, y = validate_data(
                self, X, y, reset=not goes_on, accept_sparse="csr", multi_output=True
            )
            y = self._checked_labels(y)
            if not goes_on:
                names = getattr(self, "feature_names_in_", None)
                metadata = {} if names is None else {"feature_names": json.dumps(names.tolist())}
                self._start(Weights(self._new_schema(X.shape[1], y, classes, metadata)))
        weights = checked_weights(sample_weight, X.shape[0])
        return Examples(as_csr(X), self._label_matrix(y), weights)

    def _takes_tables(self) -> bool:
        return bool(input_columns(self._weights.schema))

    def _should_encode(self, X: Matrix) -> bool:
        if self.encode not in (True, False, "auto"):
            raise ValueError(f"encode must be True, False or 'auto', not {self.encode!r}.")
        if self.encode != "auto":
            return bool(self.encode)
        return any(self._column_options().values()) or (is_frame(X) and not holds_only_numbers(X))

    def _table_and_labels(
        self, X: Frame, y: Matrix, classes: ArrayLike | None, goes_on: bool
    ) -> tuple[Matrix, Matrix]:
        target = target_names(y)
        columns = self._column_options()
        if not goes_on and is_frame(X):
            columns["ignore"] += [
                name for name in target if name in names_of(X) and name not in columns["ignore"]
            ]
        table, features = encoded(X, columns, self._weights.schema if goes_on else None)
        WORDING.warn_of(table.warnings())
        features, y = check_X_y(features, y, accept_sparse="csr", multi_output=True, estimator=self)
        y = self._checked_labels(y)
        if not goes_on:
            if self.verbose:
                print(*table.notes(), sep="\n", flush=True)
            outputs = self._new_schema(features.shape[1], y, classes, {})
            self._start(Weights(table.schema(outputs, target)))
            self._name_features(names_of(X))
        return features, y

    def _name_features(self, names: list[str]) -> None:
        self.n_features_in_, self.feature_names_in_ = len(names), np.array(names, dtype=object)

    def _features(self, X: Matrix) -> Matrix:
        if not self._takes_tables():
            return validate_data(self, X, reset=False, accept_sparse="csr")
        with WORDING.in_errors():
            table, features = encoded(X, Parameters()._column_options(), self._weights.schema)
        WORDING.warn_of(table.warnings())
        return features

    @property
    def columns_(self) -> dict[str, str]:
        """For a model of a table: the role of each column that it uses, such as "categorical"."""
        check_is_fitted(self)
        return self._weights.schema.fields()

    def _start(self, weights: Weights) -> None:
        schema = weights.schema
        self._weights, self._seed, self._rows_an_update = weights, self._draw_seed(), None
        self.n_outputs_ = 1 if schema.task == "binary" else len(schema.output_names())
        self.n_iter_, self.loss_curve_, self.validation_scores_ = 0, [], None

    def _note_epoch(self, loss: float, validation_score: float | None) -> None:
        self.n_iter_ += 1
        self.loss_ = loss
        self.loss_curve_.append(loss)
        line = f"epoch {self.n_iter_}: loss {loss:.6g}"
        if validation_score is not None and self.validation_scores_ is not None:
            self.validation_scores_.append(validation_score)
            line += f", validation score {validation_score:.6g}"
        if self.verbose:
            print(line, flush=True)

    def _scored_parts(
        self, X: Matrix, *, logits: bool = False, k: int = 0, exclude_seen: bool = False
    ) -> Iterator[tuple[NDArray[np.float32], NDArray[np.int64]]]:
        """Yields the scores of some rows at a time and, given `k`, which outputs they are."""
        check_is_fitted(self)
        examples = Examples(as_csr(self._features(X)))
        options = {"logits": logits, "k": k, "exclude_seen": exclude_seen}
        width = k or self.n_outputs_
        length = min(max(_MOST_SCORES_A_CALL // self.n_outputs_, 64), _MOST_ROWS_A_CALL)
        for start in range(0, len(examples), length):
            rows = min(length, len(examples) - start)
            values, items = np.empty((rows, width), np.float32), np.empty((rows, k), np.int64)
            with WORDING.in_errors():
                part = examples.view(self._weights, start, start + rows)
                warned = self._weights.predict(self._hardware(), part, options, values, items)
            WORDING.warn_of(warned)
            yield values, items

    def _scores(self, X: Matrix, *, logits: bool = False) -> NDArray[np.float32]:
        return np.concatenate([values for values, _ in self._scored_parts(X, logits=logits)])

    def score_candidates(
        self, context: Frame | Mapping[str, Any], candidates: Frame
    ) -> NDArray[np.float32]:
        """For a model of a table: scores rows that share the one row of `context`, as a user's
        candidates do. Gives each one's probability or amount, or a row of them."""
        check_is_fitted(self)
        if isinstance(context, Mapping):
            context = arrow().Table.from_pylist([dict(context)])
        with WORDING.in_errors():
            width, values, *_ = self._weights.predictor().score_candidates(
                stream_of(context), stream_of(candidates), {}
            )
        scores = np.frombuffer(values, np.float32).reshape(-1, width)
        return scores[:, 0] if width == 1 else scores

    def _file(self) -> bytes:
        check_is_fitted(self)
        return self._weights.file()

    def _layers(self, role: str) -> list[NDArray[np.float32]]:
        with as_file(self._file()) as path, safe_open(os.fsdecode(path), "numpy") as file:
            network = json.loads(file.metadata()["sparsetrain"])["network"]
            layers = [
                file.get_tensor(f"layers.{i}.{role}").astype(np.float32, copy=False)
                for i in range(len(network["hidden"]) + 1)
            ]
        if network.get("last_layer_transposed"):
            layers[-1] = layers[-1].T
        for layer in layers:
            layer.flags.writeable = False
        return layers

    @property
    def coefs_(self) -> list[NDArray[np.float32]]:
        """A read-only copy of each layer's weights, [inputs, outputs]."""
        return self._layers("weight")

    @property
    def intercepts_(self) -> list[NDArray[np.float32]]:
        """A read-only copy of each layer's biases."""
        return self._layers("bias")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file, atomically, for the command, the predictor or `load`."""
        contents = self._file()
        _core.require_replaceable(os.fsencode(path), "model")
        _core.save_file(os.fsencode(path), [contents], b"")

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, already_hashed: bool = False, **parameters: Any
    ) -> "Self":
        """Opens a model file. It sets the network's parameters, and `parameters` any others.

        `already_hashed` is for a model that hashes, and matrices built with `hashed_columns`.
        """
        contents = Path(path).read_bytes()
        schema = _core.verified_schema(os.fsencode(path))
        with safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()["sparsetrain"])
        network = description["network"]
        if network.get("tied"):
            raise ValueError(f"{path}: it is a tied recommender. Open it with Recommender.load.")
        losses = {theirs: ours for ours, theirs in cls._LOSSES.items()}
        described = {
            "hidden_layer_sizes": tuple(network["hidden"]),
            **{name: network[name] for name in vars(Parameters) if name in network},
            "loss": losses.get(description.get("loss"), cls.loss),
        }
        estimator = cls(**described | parameters)
        estimator._adopt_schema(schema)
        estimator._start(Weights(schema, contents, b"", already_hashed))
        if already_hashed or description.get("hashes") != "columns":  # or else any width
            estimator.n_features_in_ = schema.features
        names = json.loads(schema.metadata.get("feature_names", "[]"))
        if len(names) == schema.features:  # The command's --init may have added features.
            estimator.feature_names_in_ = np.array(names, dtype=object)
        if columns := input_columns(schema):
            estimator._name_features(columns)
        return estimator


class _Convergence:
    """scikit-learn's rule: over `patience` epochs in a row that gain less than `tol` end a fit."""

    def __init__(self, tol: float, patience: int) -> None:
        self._tol, self._patience = tol, patience
        self._best, self._waited = -math.inf, 0

    def ends_with(self, score: float) -> bool:
        self._waited = 0 if score >= self._best + self._tol else self._waited + 1
        self._best = max(self._best, score)
        return self.has_ended()

    def has_ended(self) -> bool:
        return self._waited > self._patience
