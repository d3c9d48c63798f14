"""Generates a shop's data, which the README and the guides train on.

Usage: make_data.py FOLDER

x.npz, y.npy             baskets, and which of five kinds of shopper filled each
x_test.npz, y_test.npy   more of them
clicks.csv               a table of products that were shown, and whether each was clicked
new.parquet              the same for the following days
events.csv               a log of what each visitor bought
later.csv                what they bought afterwards
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse
from numpy.typing import NDArray

AISLES = np.array(["tea", "jam", "rice", "soap", "wine", "nuts", "fish", "milk", "oil", "bread"])
CITIES = np.array(["Lyon", "Porto", "Leeds", "Graz", "Turin", "Ghent", "Malmo", "Brno"])
PRODUCTS_AN_AISLE = 60
START = np.datetime64("2025-03-01T00:00:00")
DAY = 86_400


def zipf(count: int, skew: float = 1) -> NDArray[np.float64]:
    weights = np.arange(1, count + 1, dtype=np.float64) ** -skew
    return weights / np.sum(weights)


def product_names(aisles: NDArray[Any], places: NDArray[Any]) -> list[str]:
    return [f"{aisle}-{place}" for aisle, place in zip(AISLES[aisles], places, strict=True)]


def save_csv(table: pa.Table, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        file.write(",".join(table.column_names).encode() + b"\n")
        pyarrow.csv.write_csv(table, file, options)


def save_baskets(folder: Path) -> None:
    baskets, tested, products, items_a_basket, kind_count = 24_000, 4_000, 50_000, 30, 5
    random = np.random.default_rng(0)
    kinds = random.integers(kind_count, size=baskets)
    items = np.empty((baskets, items_a_basket), dtype=np.int32)
    for kind in range(kind_count):
        taste = zipf(products) * random.lognormal(sigma=0.6, size=products)
        shape = items[kinds == kind].shape
        items[kinds == kind] = random.choice(products, size=shape, p=taste / taste.sum())

    rows = np.repeat(np.arange(baskets), items_a_basket)
    counts = np.ones(items.size, dtype=np.float32)
    x = scipy.sparse.csr_array((counts, (rows, items.ravel())), shape=(baskets, products))
    scipy.sparse.save_npz(folder / "x.npz", x[tested:])
    np.save(folder / "y.npy", kinds[tested:])
    scipy.sparse.save_npz(folder / "x_test.npz", x[:tested])
    np.save(folder / "y_test.npy", kinds[:tested])


def save_clicks(folder: Path) -> None:
    """Each city has its own liking for each aisle, which a linear model cannot learn."""
    rows, tested = 48_000, 8_000
    random = np.random.default_rng(1)
    cities = random.choice(len(CITIES), rows, p=zipf(len(CITIES), 0.5))
    aisles = random.integers(len(AISLES), size=rows)
    places = random.choice(PRODUCTS_AN_AISLE, rows, p=zipf(PRODUCTS_AN_AISLE))
    hours = random.integers(24, size=rows)
    visits = random.geometric(0.2, rows).astype(np.float64)
    is_phone = random.random(rows) < 0.6

    liking = random.normal(size=(len(CITIES), len(AISLES)))
    appeal = random.normal(scale=0.6, size=(len(AISLES), PRODUCTS_AN_AISLE))
    logits = liking[cities, aisles] + appeal[aisles, places] + 0.5 * np.log(visits) - 2.4
    logits += np.where(is_phone == (hours >= 18), 0.5, -0.5)
    table = pa.table(
        {
            "request": [f"r{row:05}" for row in range(rows)],
            "item": product_names(aisles, places),
            "city": CITIES[cities],
            "device": np.where(is_phone, "phone", "desktop"),
            "hour": hours,
            "visits": pa.array(visits, mask=random.random(rows) < 0.1),
            "click": (random.logistic(size=rows) < logits).astype(np.int64),
        }
    )
    save_csv(table[:-tested], folder / "clicks.csv")
    pyarrow.parquet.write_table(table[-tested:], folder / "new.parquet")


def save_events(folder: Path) -> None:
    """Each visitor keeps mostly to two aisles, and to one shelf of each."""
    visitor_count, days, earlier_days, shelves = 2_000, 100, 80, 4
    random = np.random.default_rng(2)
    visitors = np.repeat(np.arange(visitor_count), 8 + random.geometric(0.08, visitor_count))
    rows = len(visitors)
    haunts = random.integers(len(AISLES) * shelves, size=(visitor_count, 2))
    shelf = haunts[visitors, random.integers(2, size=rows)]
    strays = random.random(rows) < 0.3
    shelf[strays] = random.integers(len(AISLES) * shelves, size=np.count_nonzero(strays))
    a_shelf = PRODUCTS_AN_AISLE // shelves
    places = random.choice(a_shelf, rows, p=zipf(a_shelf, 0.5)) * shelves + shelf % shelves
    seconds = random.integers(days * DAY, size=rows)
    table = pa.table(
        {
            "time": START + seconds.astype("timedelta64[s]"),
            "visitor": [f"v{visitor}" for visitor in visitors],
            "product": product_names(shelf // shelves, places),
        }
    ).sort_by("time")
    earlier = int(np.count_nonzero(seconds < earlier_days * DAY))
    save_csv(table[:earlier], folder / "events.csv")
    save_csv(table[earlier:], folder / "later.csv")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_baskets(folder)
    save_clicks(folder)
    save_events(folder)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
