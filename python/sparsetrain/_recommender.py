"""A recommender on DataFrames of users and items."""

import json
import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._events import Events, frame_in, guess_column, library_of, listed, spelt, typed
from ._frames import Frame, is_frame
from ._messages import Wording
from ._weights import Options, Weights, new_trainer

# The command's flags with underscores, for the names that the library's table gives Python.
_PARAMETERS = {flag[2:].replace("-", "_"): name for flag, name in _core.parameter_names().items()}
_HARDWARE = ("device", "gpus", "precision", "n_jobs")
_FEWEST_FOR_BATCHES = 16  # users, from which one product for all beats a scan for each


class Vectors(NamedTuple):
    ids: NDArray[Any]
    vectors: NDArray[np.float32]  # [ids, size]


def _parameter_of(flag: str) -> str:
    return {"--top-k": "k", "--except": "exclude"}.get(flag, flag[2:].replace("-", "_"))


_WORDING = Wording(_parameter_of, stacklevel=4)


@dataclass
class _Fitted:
    """All that one fit leaves, so that a call on another thread never sees parts of two."""

    weights: Weights
    events: Events | None
    library: str
    indexed: _core.Predictor | None = None
    items: Any = None

    def __getstate__(self) -> Options:
        return vars(self) | {"indexed": None, "items": None}

    def item_ids(self) -> Any:
        if self.items is None:
            kind = self.events.item_kind if self.events else None
            self.items = typed(self.weights.schema.output_names(), kind)
        return self.items

    def predictor(self, approximate: bool) -> _core.Predictor:
        if not approximate:
            return self.weights.predictor()
        if self.indexed is None:
            raise ValueError("approximate=True needs an index. Give index=True to save or load.")
        return self.indexed


class Recommender:
    """Learns from a log of events which items a user will want next.

    `user`, `item`, `value` and `time` name the log's columns, as the command's flags do. So do any
    other `options`, such as hidden=64, epochs=10, split="time" or gpus=2.
    """

    history_: dict[str, Any]  # of the last fit, as the command's JSON

    def __init__(
        self,
        user: str | None = None,
        item: str | None = None,
        *,
        value: str | None = None,
        time: str | None = None,
        half_life: str | float | timedelta | None = None,
        **options: Any,
    ) -> None:
        if unknown := sorted(options.keys() - _PARAMETERS.keys() - set(_PARAMETERS.values())):
            raise TypeError(f"Recommender has no option {unknown[0]!r}. It takes train's flags.")
        self.user, self.item, self.value, self.time = user, item, value, time
        self.half_life, self.options = half_life, options
        self._state: _Fitted | None = None

    def fit(
        self,
        events: Frame,
        user: str | None = None,
        item: str | None = None,
        *,
        value: str | None = None,
        time: str | None = None,
    ) -> "Recommender":
        """Trains afresh, and keeps the events as the users' histories."""
        self.user = user or self.user or guess_column(events, "user")
        self.item = item or self.item or guess_column(events, "item")
        self.value, self.time = value or self.value, time or self.time
        return self._train(self._events(events), None, library_of(events))

    def partial_fit(self, events: Frame) -> "Recommender":
        """Adds events to those it has, and trains on from its weights. New items get vectors."""
        if self._state is None:
            return self.fit(events)
        earlier, later = self._state.events, self._events(events)
        every = earlier.followed_by(later) if earlier else later
        return self._train(every, self._state.weights, library_of(events))

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        include_seen: bool = False,
        only: Any = None,
        exclude: Any = None,
        approximate: bool = False,
    ) -> Frame:
        """Each user's `k` best items, best first, as rows of user, item and score.

        `users` is one id or several, a DataFrame of events to take as their histories, or None for
        all. A user with no known item gets what suits a newcomer.
        """
        state = self._fitted()
        events, asked = self._histories(state, users)
        options = self._ranking(k, only, exclude, approximate) | {"include_seen": include_seen}
        with _WORDING.in_errors():
            rows = events.rows(self._columns(), state.weights.schema, False)
            if approximate or (asked is not None and len(asked) < _FEWEST_FOR_BATCHES):
                found = state.predictor(approximate).recommend(rows, options)
            else:
                found = state.weights.recommend(self._hardware(), rows, options)
        library = library_of(users) if is_frame(users) else state.library
        names = (events.user, events.item)
        return frame_in(library, _lines(found, asked, names, events.user_kind, state.item_ids()))

    def similar_items(
        self,
        items: Any = None,
        k: int = 10,
        *,
        only: Any = None,
        exclude: Any = None,
        approximate: bool = False,
    ) -> Frame:
        """The `k` items most like each of these, or of all, as rows of item, similar and score."""
        state = self._fitted()
        options = self._ranking(k, only, exclude, approximate)
        with _WORDING.in_errors():
            names = None if items is None else spelt(items)
            found = state.predictor(approximate).similar_items(names, options)
        ids, columns = state.item_ids(), (self.item or "item", "similar")
        return frame_in(state.library, _lines(found, None, columns, ids.type, ids))

    def item_vectors(self) -> Vectors:
        """Their inner products with a user's vector rank them as `recommend` does."""
        state = self._fitted()
        with _WORDING.in_errors():
            size, values, *_ = state.weights.predictor().item_vectors(self._hardware())
        ids = state.item_ids().to_numpy(zero_copy_only=False)
        return Vectors(ids, np.frombuffer(values, np.float32).reshape(-1, size))

    def user_vectors(self, users: Any = None) -> Vectors:
        """`users` is as for `recommend`."""
        state = self._fitted()
        events, asked = self._histories(state, users)
        with _WORDING.in_errors():
            rows = events.rows(self._columns(), state.weights.schema, False)
            size, values, _, names, _ = state.weights.predictor().user_vectors(
                rows, self._hardware()
            )
        order = _order_of(names, asked)
        ids = typed(names, events.user_kind).take(order).to_numpy(zero_copy_only=False)
        return Vectors(ids, np.frombuffer(values, np.float32).reshape(-1, size)[order])

    def save(
        self, path: str | os.PathLike[str], *, index: bool = False, recall: float = 0.95
    ) -> dict[str, float] | None:
        """Writes the model's file, which holds no histories.

        With `index`, it also builds the index beside it, and returns its measured recall and times.
        """
        state, name = self._fitted(), os.fsencode(path)
        _core.require_replaceable(name, "model")
        _core.save_file(name, [state.weights.file()], b"")
        if not index:
            return None
        with _WORDING.in_errors():
            schema, events = state.weights.schema, state.events
            rows = events.rows(self._columns(), schema, False) if events else None
            report = _core.build_index(name, rows, recall, self._hardware().get("n_jobs", 0))
            state.indexed = _core.Predictor(name, True)
        return report

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        history: Frame | None = None,
        *,
        index: bool = False,
        **options: Any,
    ) -> "Recommender":
        """Opens a model of a log. With the events of `history`, it knows users by their ids."""
        contents = Path(path).read_bytes()
        schema = _core.verified_schema(os.fsencode(path))
        columns = {role: name for name, role in schema.fields().items() if role in ("user", "item")}
        recommender = cls(**columns | options)
        events = None if history is None else recommender._events(history)
        library = "pandas" if history is None else library_of(history)
        indexed = _core.Predictor(os.fsencode(path), True) if index else None
        recommender._state = _Fitted(Weights(schema, contents), events, library, indexed)
        return recommender

    def _fitted(self) -> _Fitted:
        if self._state is None:
            raise ValueError("This Recommender has no model yet. Call fit, or Recommender.load.")
        return self._state

    def _events(self, frame: Frame) -> Events:
        user = self.user or guess_column(frame, "user")
        return Events.of(frame, user, self.item or guess_column(frame, "item"))

    def _columns(self) -> Options:
        half_life = self.half_life
        if isinstance(half_life, timedelta):
            half_life = f"{half_life.total_seconds()}s"
        return {
            "value": self.value or "",
            "time": self.time or "",
            "half_life": "" if half_life is None else str(half_life),
            "keeps_times": False,
        }

    def _library_options(self) -> Options:
        return {
            _PARAMETERS.get(name, name): ",".join(map(str, given))
            if isinstance(given, list | tuple)
            else given
            for name, given in self.options.items()
            if given is not None
        }

    def _hardware(self) -> Options:
        return {name: given for name, given in self._library_options().items() if name in _HARDWARE}

    def _ranking(self, k: int, only: Any, exclude: Any, approximate: bool) -> Options:
        if k < 1:
            raise ValueError(f"k must be 1 or more, not {k}.")
        lists = {
            name: None if ids is None else spelt(ids)
            for name, ids in {"only": only, "exclude": exclude}.items()
        }
        return self._hardware() | lists | {"k": k, "approximate": approximate}

    def _histories(self, state: _Fitted, users: Any) -> tuple[Events, list[bytes] | None]:
        """Also returns the users that were named, in their order."""
        if is_frame(users):
            return self._events(users), None
        if state.events is None:
            raise ValueError(
                "A model's file holds no histories. Give a DataFrame of the users' events, or "
                "history= to Recommender.load."
            )
        if users is None:
            return state.events, None
        if not (asked := spelt(listed(users))):
            raise ValueError("The list of users is empty. Give an id, or None for all.")
        return state.events.of_users(asked), asked

    def _train(self, events: Events, start: Weights | None, library: str) -> "Recommender":
        options = self._library_options()
        flags = [flag for flag, name in _core.parameter_names().items() if name in options]
        columns = self._columns() | {"keeps_times": options.get("split") == "time"}
        with _WORDING.in_errors():
            rows = events.rows(columns, start.schema if start else None, True)
            options |= {"given": flags, "inherits_network": True}
            trainer = new_trainer(rows.schema(), options, start.file() if start else b"")
            notes, ending, history = trainer.fit(rows, options, lambda loss, score: False)
            if isinstance(ending, RuntimeError):
                raise ending
            weights = Weights.of_file(trainer.file(False))
        self._state = _Fitted(weights, events.narrowed(rows.columns_in_use()), library)
        self.history_ = json.loads(history)
        if ending:
            raise ending
        _WORDING.warn_of(notes)
        return self


def _order_of(names: list[bytes], asked: list[bytes] | None) -> NDArray[np.int64]:
    if asked is None:
        return np.arange(len(names))
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[name] for name in asked])


def _lines(
    found: "_core._Predictions",
    asked: list[bytes] | None,
    names: tuple[str, str],
    kind: Any,
    items: Any,
) -> dict[str, Any]:
    """A line for each place of each ranking."""
    k, values, outputs, rows, notes = found
    _WORDING.warn_of(notes)
    order = _order_of(rows, asked)
    best = np.frombuffer(outputs, np.int64).reshape(-1, k)[order]
    scores = np.frombuffer(values, np.float32).reshape(-1, k)[order]
    filled = best >= 0
    return {
        names[0]: typed(rows, kind).take(order[filled.nonzero()[0]]),
        names[1]: items.take(best[filled]),
        "score": scores[filled],
    }
