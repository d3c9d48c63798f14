"""Logs of users and items, and text that only looks like one."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness import assert_refused, report, run, run_offered_command
from parts import save_parts

USERS, ITEMS = 12, 9


@pytest.fixture
def log():
    random = np.random.default_rng(0)
    pairs = [(u, i) for u in range(USERS) for i in range(ITEMS) if (u + i) % 3 == 0]
    frame = pd.DataFrame(pairs, columns=["u", "i"]) + np.array([100, 500])
    return frame.assign(
        r=random.integers(1, 6, len(frame)),
        t=1_700_000_000 + 3607 * frame.index,
        day=[f"2024-01-{day:02}" for day in random.integers(1, 29, len(frame))],
        shop=random.integers(9000, 9003, len(frame)),
        note="BLUE MUG",
        one=1,
    )


def save(log, headings, header=True, sep=","):
    """`headings` is as in "u:user i:item"."""
    columns, names = zip(*(word.split(":") for word in headings.split()), strict=True)
    log[list(columns)].to_csv("log", index=False, header=header and names, sep=sep)


def assert_holds(log, value, flags=""):
    run(f"convert log x.npy {flags}")
    expected = log.pivot_table(value, "u", "i", "sum", fill_value=0)
    np.testing.assert_array_equal(np.load("x.npy"), expected)


@pytest.mark.parametrize(
    ("headings", "value"),
    [
        ("u:user i:item t:created_at", "one"),
        ("u:user i:item t:unixReviewTime", "one"),
        ("u:user i:item day:t_dat", "one"),
        ("u:user_id i:item_id shop:store_id r:rating", "r"),
        ("u:user i:item day:date r:quantity", "r"),
        ("u:user i:item note:event", "one"),
        ("i:book_id u:user_id r:rating", "r"),
        ("i:movieId u:userId", "one"),
        ("u:User-ID i:ISBN r:Book-Rating", "r"),
        ("u:order_id i:product_id r:add_to_cart_order shop:reordered", "r"),
    ],
)
def test_a_plain_header_needs_no_flags(log, headings, value):
    save(log, headings)
    assert_holds(log, value)


@pytest.mark.parametrize(
    ("headings", "header", "flags", "value"),
    [
        (
            "t:timestamp u:visitorid note:event i:itemid",
            True,
            "--user visitorid --item itemid",
            "one",
        ),
        ("u:member day:date i:product", True, "--user member --item product", "one"),
        (
            "shop:No i:StockCode note:Description r:Quantity u:CustomerID",
            True,
            "--user CustomerID --item StockCode --value Quantity",
            "r",
        ),
        ("u:1 day:2 i:3", False, "--user 1 --item 3", "one"),
    ],
)
def test_any_other_is_refused_with_the_command_that_reads_it(log, headings, header, flags, value):
    save(log, headings, header)
    assert run_offered_command("--data log --labels log") == f"--data log {flags}"
    assert_holds(log, value, flags)


@pytest.mark.parametrize(
    "header", ["PassengerId,Survived,Pclass", "label,user_id,item_id", "age,city,clicked", ""]
)
def test_a_table_is_never_taken_for_a_log(header):
    rows = {
        "P": lambda i: f"{i},{i % 2},{i % 3}",
        "a": lambda i: f"{20 + i % 9},c{i % 3},{i % 2}",
    }.get(header[:1], lambda i: f"{i % 2},{100 + i % 5},{500 + i % 7}")
    Path("it's.csv").write_text("\n".join([header, *map(rows, range(30))]))
    target = {"P": "Survived", "l": "label", "a": "clicked", "": "1"}[header[:1]]
    assert run_offered_command("--data it's.csv").endswith(f"--target {target}")


def test_a_wide_table_gets_no_guess_at_a_user_and_an_item():
    rows = [f"{i / 7},{i % 5},{i * 3},{i % 4},{i * i / 3}" for i in range(30)]
    Path("t.csv").write_text("\n".join(["longitude,age,rooms,floors,price", *rows]))
    assert_refused("--data t.csv", "give --user and --item.", "--data t.csv --target ")


def test_times_without_a_header_are_no_values(log):
    save(log, "u:1 i:2 t:3", False, "\t")
    assert_holds(log, "one")
    assert "Unix times" in report("inspect log")["warnings"][0]
    assert "warnings" not in report("inspect log --time 3")
    assert report("inspect log --value 3")["max"] > 1e9


def test_a_model_finds_its_columns_by_itself(log):
    save(log, "note:a i:b r:c u:d")
    summary = report("--data log --user d --item b --value c --model m --epochs 2")
    assert "user: d" in summary["notes"][0]
    best = run("predict --model m --data log --top-k 2").stdout
    save(log, "u:d r:c shop:e i:b")
    assert run("predict --model m --data log --top-k 2").stdout == best
    assert report("evaluate --model m --data log --labels log")["rows"] == USERS
    run("--data log --init m --model m --epochs 1")


@pytest.mark.parametrize("in_parts", [False, True])
def test_repeats_zeros_negatives_and_guests_are_counted_and_seen(log, in_parts):
    log = log[["u", "i", "r"]].astype({"u": str})
    odd = [("100", 500, 2), ("100", 501, 0), ("101", 500, -1), ("101", 501, 1), ("101", 501, -1)]
    log = pd.concat(
        [log, pd.DataFrame([*odd, ("", 500, 1), ("NULL", 500, 1)], columns=log.columns)]
    )
    if in_parts:
        save_parts("log", [part.to_csv(index=False) for part in (log[:-6], log[-6:-3], log[-3:])])
    else:
        log.to_csv("log", index=False)
    said = run("--data log --user u --item i --model m --epochs 2").stderr
    for count in "2 lines with a repeated", "1 line of value 0", "2 lines of negative", "Skipped 2":
        assert count in said
    ranked = run(f"predict --model m --data log --top-k {ITEMS} --exclude-seen").stdout
    for _, row in pd.read_csv(io.StringIO(ranked), dtype={"id": str}).iterrows():
        unseen = set(log.i) - set(log.i[log.u == row.id])
        assert set(row.filter(like="item").dropna()) == unseen
    every_pair = report("inspect log --user u --item i --value none")
    assert every_pair["sum"] == every_pair["nonzeros"] == len(log) - 4


def test_a_repeated_click_trains_with_no_flags(log):
    save(pd.concat([log, log[:1]]), "u:user i:item")
    assert "multinomial" in run("--data log --labels log --epochs 1").stderr
    assert_refused("--data log --labels log --loss sigmoid", "repeats", "--value none")
    run("--data log --labels log --loss sigmoid --value none --epochs 1 --model m")
    assert "--stated-only" in run("--data log --labels log --task regression --epochs 1").stderr


@pytest.mark.parametrize("form", ["{} {}", '{},"{}"'])
def test_lists_of_items(log, form):
    log = log[:-1]
    joiner = " " if " " in form else ","
    lists = log.groupby("u").i.agg(lambda items: joiner.join(map(str, items)))
    lines = [form.format(*pair) for pair in lists.items()]
    Path("log").write_text("\n".join(lines if joiner == " " else ["user,items", *lines]))
    if joiner == " ":
        assert run_offered_command("--data log", "--model m --epochs 1").endswith("--format lists")
        assert report("evaluate --model m --data log --labels log")["rows"] == USERS
    assert_holds(log, "one", "--format lists" if joiner == " " else "--user 1 --item 2 --lists 2")


def test_labels_without_ids_need_rows_in_order(log):
    np.save("y.npy", np.arange(USERS) % 2)
    save(log, "u:user i:item")
    run("--data log --labels y.npy --epochs 1")
    save(log[::-1], "u:user i:item")
    assert_refused("--data log --labels y.npy", "either order", "id,label")
