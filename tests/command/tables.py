"""A table with every kind of column, and an encoder of it that is written from the docs."""

import json
import re

import numpy as np
import pandas as pd
import scipy.sparse
from safetensors import safe_open

QUICK = "--hidden 8 --epochs 2 --lr 0.02"


def make_table(rows=300, seed=0):
    random = np.random.default_rng(seed)
    words = np.array(["Red", "green", "blue", "tea", "jam", "café", "oats"])
    frame = pd.DataFrame(
        {
            "key": [f"k{seed}-{row}" for row in range(rows)],
            "city": random.choice(["Oslo", "New York", "Lima", None], rows),
            "shop": [f"s{rank}" for rank in random.zipf(1.6, rows)],
            "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 70, rows)),
            "spend": random.lognormal(3, 2, rows).round(3),
            "member": random.random(rows) < 0.5,
            "tags": [
                random.choice(list("abcde"), random.integers(4)).tolist() for _ in range(rows)
            ],
            "note": [" ".join(random.choice(words, 5)) for _ in range(rows)],
            "day": pd.to_datetime(1.7e9 + random.integers(0, 10**6, rows), unit="s"),
            "version": 3,
        }
    )
    frame["click"] = ((frame.city == "Oslo") ^ (frame.spend > 20)).astype(int)
    return frame


def described(model="m"):
    with safe_open(model, "numpy") as file:
        description = json.loads(file.metadata()["sparsetrain"])
        names = file.keys()
        ids = file.get_tensor("feature_ids").tobytes() if "feature_ids" in names else b""
    return description, ids.decode().split("\0")[:-1]


def _cell_features(column, cell):
    """Pairs of an id without its column's number, and a value."""
    kind = column["kind"]
    if not isinstance(cell, list) and pd.isna(cell):
        return [(":missing", 1)]
    if kind == "categorical":
        return [(f"={cell}", 1)]
    if kind in ("list", "text"):
        parts = cell if kind == "list" else re.findall(r"\w+", cell.lower())
        return [(f"={part}", len(parts) ** -0.5) for part in parts]
    number = cell.timestamp() if kind == "date" else float(cell)
    knots = column["knots"]
    found = [(":rank", (np.interp(number, knots, column["ranks"]) - 0.5) * 12**0.5)]
    found += [
        (f":knot{i}", np.interp(number, knots, hat)) for i, hat in enumerate(np.eye(len(knots)))
    ]
    if kind == "date":
        return [*found, (f":weekday{cell.weekday()}", 1), (f":hour{cell.hour}", 1)]
    return [*found, (f"={number:.0f}", 1)] if column["repeats"] else found


def encode(frame, model="m"):
    description, ids = described(model)
    places = {name: place for place, name in enumerate(ids)}
    x = np.zeros((len(frame), len(ids)))
    for number, column in enumerate(description["table"]["columns"]):
        for row, cell in enumerate(frame[column["name"]]):
            for name, value in _cell_features(column, cell):
                other = places.get(f"{number}:other") if name[0] == "=" else None
                if (place := places.get(f"{number}{name}", other)) is not None:
                    x[row, place] += value
    return scipy.sparse.csr_array(x)


def roles(summary):
    return {field["name"]: field["role"] for field in summary["fields"]}
