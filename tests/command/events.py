"""A made-up log of users with tastes, and a tied model's scores in NumPy."""

from pathlib import Path

import ml_dtypes  # noqa: F401  It gives NumPy the type of a bf16 table.
import numpy as np
import pandas as pd
from safetensors.numpy import load_file

DAY = 86400
LOG = "--data log.csv --user user --item item"
QUICK = "--hidden 16 --epochs 15"


def make_events(users=300, items=200, each=12, seed=0):
    """User u likes the items i with i % 10 == u % 10. Events span 100 days."""
    random = np.random.default_rng(seed)
    picks = random.permuted(np.tile(np.arange(items // 10), (users, 1)), axis=1)[:, :each]
    who = np.repeat(np.arange(users), each)
    return pd.DataFrame(
        {
            "user": [f"u{user:03}" for user in who],
            "item": [f"i{item:03}" for item in picks.ravel() * 10 + who % 10],
            "timestamp": 1_700_000_000 + random.integers(100 * DAY, size=who.size),
        }
    )


def save_events(**sizes):
    events = make_events(**sizes)
    events.to_csv("log.csv", index=False)
    return events


def save_list(name, items):
    Path(name).write_text("".join(f"{item}\n" for item in items))


def unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-300)


def histories(events, values=1.0):
    """A row for each user and a column for each item, both sorted."""
    return events.assign(v=values).pivot_table("v", "user", "item", "sum", fill_value=0)


def cosines(table, model="m"):
    tensors = load_file(model)
    weights = pd.DataFrame(tensors["layers.0.weight"].astype(float))
    weights.index = bytes(tensors["feature_ids"]).decode().split("\0")[:-1]
    weights = weights.loc[table.columns].to_numpy()
    users = unit(unit(table.to_numpy(float)) @ weights + tensors["layers.0.bias"])
    return pd.DataFrame(users @ unit(weights).T, table.index, table.columns)
