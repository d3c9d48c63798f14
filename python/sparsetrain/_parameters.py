"""The estimators' parameters, and what they mean to the library, which checks most of them."""

import math
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar

from . import _core
from ._messages import Wording
from ._weights import Options

if TYPE_CHECKING:
    from typing_extensions import Self

Auto = Literal["auto"]

# What "auto" stands for, once the user has taken the optimizer in hand.
_SCIKIT_LEARNS = {
    "alpha": 0.0,
    "batch_size": 200,
    "learning_rate": "constant",
    "learning_rate_init": 0.001,
    "early_stopping": False,
    "dropout": 0.0,
}
_OF_THE_OPTIMIZER = (
    *("solver", "alpha", "learning_rate", "learning_rate_init", "beta_1", "beta_2", "epsilon"),
    *("weight_decay", "clip_norm", "warm_start"),
)
_KINDS = ("categorical", "numeric", "lists", "text", "ignore")
_COUNTS = ("min_count", "hash_features")
_NAMES_OF_FLAGS = (
    _core.parameter_names()
    | {
        "--already-hashed": "load() already_hashed=True",
        "--top-k": "k",
    }
    | {"--" + name.replace("_", "-"): name for name in (*_KINDS, *_COUNTS)}
)


def _parameter_of(flag: str) -> str:
    name = _NAMES_OF_FLAGS.get(flag, "")
    is_known = flag in ("--already-hashed", "--top-k", "--exclude-seen") or hasattr(
        Parameters, name
    )
    return name if is_known else flag


def _category_of(message: str) -> type[Warning]:
    return ConvergenceWarning if message.startswith("The model does ") else UserWarning


WORDING = Wording(_parameter_of, stacklevel=3, category_of=_category_of)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _listed(value: Any, name: str, kind: type, least: int) -> str:
    values = list(value) if np.iterable(value) else [value]
    return ",".join(
        str(check_scalar(each, name, kind, min_val=least, max_val=2**31 - 1)) for each in values
    )


@dataclass(repr=False, eq=False)
class Parameters:
    hidden_layer_sizes: int | Sequence[int] = (256,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float | Auto = "auto"
    batch_size: int | Auto = "auto"
    learning_rate: str = "auto"
    learning_rate_init: float | Auto = "auto"
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool | Auto = "auto"
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int = 10
    loss: str = ""

    dropout: float | Sequence[float] | Auto = "auto"
    input_dropout: float = 0.0
    norm: str = "none"
    normalize_rows: bool = False
    initializer: str = "auto"
    scale: str = "auto"
    tune: float = 0
    refit: bool = False
    weight_decay: float | None = None
    clip_norm: float = 0.0
    sampled_softmax: int = 0
    device: str = "auto"
    gpus: int = 0
    precision: str = "fp32"
    table_precision: str = "fp32"
    n_jobs: int | None = None

    encode: bool | Auto = "auto"
    categorical: Sequence[str] | None = None
    numeric: Sequence[str] | None = None
    lists: Sequence[str] | None = None
    text: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    min_count: int | None = None
    hash_features: int | None = None

    _LOSSES: ClassVar[dict[str, str]]  # the library's names for them

    def _snapshot(self) -> "Self":
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = vars(self).copy()
        return snapshot

    def _are_default(self, *names: str) -> bool:
        return all(np.array_equal(getattr(self, name), getattr(Parameters, name)) for name in names)

    def _settled(self, rows: int | None) -> "Self":
        """A copy in which "auto" is left only where the library chooses. Updates have no `rows`."""
        settled = self._snapshot()
        choices: dict[str, Any] = dict(_SCIKIT_LEARNS)
        if rows is not None and (self.tune or self._are_default(*_OF_THE_OPTIMIZER)):
            # A tenth of a few rows would say nothing, and be missed.
            are_few = rows <= 128 and not (self.tune or self.refit)
            choices = {"batch_size": 128, "early_stopping": not are_few}
            choices |= {"dropout": 0.0} if are_few else {}
        vars(settled).update(
            {name: value for name, value in choices.items() if _is_auto(vars(self)[name])}
        )
        return settled

    def _library_stops(self) -> bool:
        """Whether the library ends the fit, in step with its schedule, and not `tol`."""
        is_open = _is_auto(self.learning_rate) and self._are_default("tol", "n_iter_no_change")
        return bool(self.early_stopping and (is_open or self.tune))

    def _rows_a_batch(self) -> int:
        return int(check_scalar(self.batch_size, "batch_size", Integral, min_val=1))

    def _column_options(self) -> Options:
        options: Options = {name: getattr(self, name) or 0 for name in _COUNTS}
        for kind in _KINDS:
            given = getattr(self, kind)
            columns = [] if given is None else [given] if isinstance(given, str) else given
            options[kind] = [str(column) for column in columns]
        return options

    def _draw_seed(self) -> int:
        generator = check_random_state(self.random_state)
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(generator.randint(2**32))

    def _threads(self) -> int:
        if self.n_jobs is None:
            # By this joblib gives each of its processes a share of the cores.
            share = os.environ.get("OMP_NUM_THREADS", "")
            return min(int(share), 1024) if share.isdecimal() else 0
        jobs = int(check_scalar(self.n_jobs, "n_jobs", Integral))
        if jobs == 0:
            raise ValueError("n_jobs must not be 0. Give a number of threads, or -1 for all cores.")
        return jobs if jobs > 0 else max(len(os.sched_getaffinity(0)) + 1 + jobs, 1)

    def _hardware(self) -> Options:
        counts = {"gpus": self.gpus or None, "n_jobs": self._threads() or None}
        return {"device": self.device, "precision": self.precision} | counts

    def _library_loss(self, task: str) -> str:
        if self.loss not in self._LOSSES:
            raise ValueError(f"loss must be one of {list(self._LOSSES)}, not {self.loss!r}.")
        loss = self._LOSSES[self.loss]
        return "softmax" if (loss, task) == ("sigmoid", "multiclass") else loss

    def _library_schedule(self) -> str:
        known = ["auto", "constant", "adaptive", "cosine"]
        if self.learning_rate not in known:
            raise ValueError(f"learning_rate must be one of {known}, not {self.learning_rate!r}.")
        return "plateau" if self.learning_rate == "adaptive" else self.learning_rate

    def _trainer_options(self, task: str, seed: int, l2_per_alpha: float) -> Options:
        l2 = None if _is_auto(self.alpha) else check_scalar(self.alpha, "alpha", Real, min_val=0)
        if not math.isfinite(l2 or 0):
            raise ValueError(f"alpha must be finite, not {self.alpha}.")
        for field in fields(Parameters):
            if field.type is bool or field.name == "early_stopping":
                check_scalar(getattr(self, field.name), field.name, (bool, np.bool_))
        momentum = self.momentum if self.solver == "sgd" else 0
        return {
            **{field.name: getattr(self, field.name) for field in fields(Parameters)},
            **self._hardware(),
            "hidden_layer_sizes": _listed(
                self.hidden_layer_sizes, "hidden_layer_sizes", Integral, 1
            )
            or "none",
            "dropout": None
            if _is_auto(self.dropout)
            else _listed(self.dropout, "dropout", Real, 0) or 0,
            "activation": "sigmoid" if self.activation == "logistic" else self.activation,
            "batch_size": None,
            "max_iter": None,
            "validation_fraction": None,
            "learning_rate": self._library_schedule(),
            "decay_factor": 0.2 if self.learning_rate == "adaptive" else None,  # scikit-learn's
            "learning_rate_init": None
            if _is_auto(self.learning_rate_init)
            else self.learning_rate_init,
            "epsilon": None
            if _is_auto(self.learning_rate) and self._are_default("epsilon")
            else self.epsilon,
            "loss": self._library_loss(task),
            "momentum": momentum,
            "nesterovs_momentum": self.nesterovs_momentum and momentum != 0,
            "random_state": seed,
            "stated_only": False,  # A matrix's zeros are values, as they are to scikit-learn.
            "l2": None if l2 is None else l2 * l2_per_alpha,
        }

    def _fit_options(self) -> Options:
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.n_iter_no_change, "n_iter_no_change", Real, min_val=1)
        if self.early_stopping and self.validation_fraction == 0:
            raise ValueError("early_stopping needs rows. Give a validation_fraction above 0.")
        watches_loss = self.learning_rate == "adaptive" and not self.early_stopping
        return {
            "max_iter": self.max_iter,
            "batch_size": self._rows_a_batch(),
            "no_shuffle": not self.shuffle,
            "validation_fraction": self.validation_fraction if self.early_stopping else 0,
            "monitor": "loss" if watches_loss else "",
            "patience": None if self._library_stops() else 2**31 - 1,
            "tune": self.tune,
            "refit": self.refit,
        }

    def _sums_over_rows(self) -> bool:
        """Whether a row counts only through its share of the loss."""
        drops = _is_auto(self.dropout) or np.any(self.dropout) or self.input_dropout
        return not (drops or self.norm == "batch" or self.early_stopping or self.sampled_softmax)
