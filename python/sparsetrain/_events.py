"""A log of events in a DataFrame, and the ids of its users and items in their own types."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from . import _core
from ._frames import Frame, arrow, arrow_table, names_of

_NO_ITEM = "(no item)"  # which no model knows, so that a user with it alone has an empty history


def library_of(frame: Frame) -> str:
    return str(type(frame).__module__.partition(".")[0])


def frame_in(library: str, columns: dict[str, Any]) -> Frame:
    table = arrow().table(columns)
    if library == "polars":
        return import_module("polars").from_arrow(table)
    return table.to_pandas() if library == "pandas" else table


def listed(ids: Any) -> list[Any]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        return [ids]
    return list(ids.to_pylist() if hasattr(ids, "to_pylist") else ids)


def _as_text(ids: Any) -> Any:
    return ids.cast(arrow().string())


def spelt(ids: Any) -> list[bytes]:
    """As the library has the same ids in a column."""
    texts = (
        int(each) if isinstance(each, float | np.floating) and each.is_integer() else each
        for each in listed(ids)
    )
    return [each if isinstance(each, bytes) else str(each).encode() for each in texts]


def typed(names: list[bytes], kind: Any) -> Any:
    """In the `kind` of their column or, if that is not known, as integers where all are."""
    pyarrow = arrow()
    texts = pyarrow.array([name.decode(errors="replace") for name in names], pyarrow.string())
    try:
        ids = texts.cast(kind or pyarrow.int64())
    except pyarrow.ArrowException:
        return texts
    return ids if kind or _as_text(ids).equals(texts) else texts


def guess_column(frame: Frame, role: str) -> str:
    names = names_of(frame)
    found = [name for name in names if name.lower().replace("_", "") in (role, f"{role}id")]
    if len(found) != 1:
        raise ValueError(f"Name the column of the {role}s with {role}=, as one of {names}.")
    return found[0]


@dataclass(frozen=True)
class Events:
    """Its users and items are text, so that frames of different types can be joined."""

    table: Frame
    user: str
    item: str
    user_kind: Any
    item_kind: Any

    @classmethod
    def of(cls, frame: Frame, user: str, item: str) -> "Events":
        table = arrow_table(frame)
        kinds = []
        for name in (user, item):
            if name not in table.column_names:
                raise ValueError(f"The events have no column {name!r}, only {table.column_names}.")
            kind = table[name].type
            kinds.append(getattr(kind, "value_type", kind))
            if arrow().types.is_nested(kind):
                raise ValueError(f"The column {name!r} holds lists. Explode it, to one id a row.")
            table = table.set_column(table.column_names.index(name), name, _as_text(table[name]))
        return cls(table, user, item, *kinds)

    def _with(self, table: Frame) -> "Events":
        return Events(table, self.user, self.item, self.user_kind, self.item_kind)

    def narrowed(self, names: list[str]) -> "Events":
        return self._with(
            self.table.select([name for name in self.table.column_names if name in names])
        )

    def followed_by(self, later: "Events") -> "Events":
        names = self.table.column_names
        if missing := set(names) - set(later.table.column_names):
            raise ValueError(f"The new events lack the columns {sorted(missing)} of the earlier.")
        tables = [self.table, later.table.select(names)]
        return later._with(arrow().concat_tables(tables, promote_options="permissive"))

    def of_users(self, users: list[bytes]) -> "Events":
        """A user who has no events gets one of an unknown item."""
        pyarrow, compute = arrow(), import_module("pyarrow.compute")
        wanted = pyarrow.array(users, pyarrow.binary()).cast(pyarrow.string()).unique()
        own = self.table.filter(compute.is_in(self.table[self.user], wanted))
        new = wanted.filter(compute.invert(compute.is_in(wanted, own[self.user].unique())))
        filler = self.table.take(np.zeros(len(new), int))
        nothing = pyarrow.array([_NO_ITEM] * len(new), pyarrow.string())
        for name, column in (self.user, new), (self.item, nothing):
            filler = filler.set_column(filler.column_names.index(name), name, column)
        return self._with(pyarrow.concat_tables([own, filler]))

    def rows(self, columns: dict[str, Any], model: _core.Schema | None, trains: bool) -> _core.Rows:
        named = columns | {"user": self.user, "item": self.item}
        return _core.Rows.of_log(self.table.__arrow_c_stream__(), named, model, trains)
