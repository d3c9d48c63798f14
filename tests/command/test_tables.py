"""Tables with named columns, from CSV. test_parquet.py has the other sources."""

import gzip
import io
import os
import resource
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from harness import (
    assert_refused,
    assert_same_tensors,
    forward,
    predict,
    report,
    run,
    run_offered_command,
    shared,
)
from parts import save_parts
from tables import QUICK, described, encode, make_table, roles

TABLE = f"--data t.csv --target click --model m {QUICK}"


@pytest.fixture
def frame():
    table = make_table()
    table.to_csv("t.csv", index=False)
    return table


def model_bytes(flags, model="m", **options):
    run(f"{flags} --model {model} {QUICK}", **options)
    return Path(model).read_bytes()


def test_kinds_are_inferred_printed_and_overridden(frame):
    inferred = {
        **dict.fromkeys(["key", "version"], "ignored"),
        **dict.fromkeys(["city", "shop"], "categorical"),
        **dict.fromkeys(["age", "spend", "member"], "numeric"),
        "tags": "list",
        "note": "text",
        "day": "date",
        "click": "target",
    }
    assert roles(report("inspect t.csv --target click")) == inferred
    printed = run(TABLE).stderr
    for line in "commas and a header on line 1", "(a row id): key", "(constant): version":
        assert line in printed
    assert roles(report("inspect m")) == {k: v for k, v in inferred.items() if v != "ignored"}
    flags = "--categorical age,note --ignore 2-3 --id key --time day --weight spend --group member"
    assert roles(report(f"inspect t.csv --target click {flags}")) == inferred | {
        **dict.fromkeys(["age", "note"], "categorical"),
        **dict.fromkeys(["city", "shop"], "ignored"),
        **{"key": "id", "day": "time", "spend": "weight", "member": "group"},
    }


@pytest.mark.parametrize("flags", ["", "--min-count 1", "--min-count 40"])
def test_predictions_follow_the_documented_encoding(frame, flags):
    run(f"{TABLE} {flags}")
    later = make_table(100, seed=1)
    later.loc[0, ["spend", "age"]] = [1e9, -5]
    later.loc[1, ["spend", "note", "day"]] = None
    later[later.columns[::-1]].drop(columns=["click", "version"]).to_csv("later.csv")
    np.testing.assert_allclose(predict(data="later.csv"), forward(encode(later)), atol=1e-5)

    least = int(flags.split()[1]) if flags else 2
    counts = frame.shop.value_counts()
    assert {name[2:] for name in described()[1] if name.startswith("1=")} == set(
        counts[counts >= least].index
    )


def test_whole_numbers_have_features_of_their_own_unless_they_look_like_amounts():
    random = np.random.default_rng(0)
    rooms = random.lognormal(6, 0.7, 8000).astype(int)
    shops = random.integers(400, size=8000)
    columns = {"y": shops % 2, "rooms": rooms, "room_id": rooms, "shop": shops, "code": shops * 997}
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    run("--data t.csv --target y --model m --epochs 0")
    assert [column["repeats"] for column in described()[0]["table"]["columns"]] == [False] + [
        True
    ] * 3


def test_knots_are_quantiles_of_any_number_of_rows():
    amounts = np.random.default_rng(0).lognormal(0, 3, 80_000)
    pd.DataFrame({"y": amounts > 1, "x": np.sort(amounts)}).to_csv("t.csv", index=False)
    run("--data t.csv --target y --model m --epochs 0")
    (column,) = described()[0]["table"]["columns"]
    ranks = [np.mean(amounts < knot) for knot in column["knots"]]
    np.testing.assert_allclose(column["ranks"], ranks, atol=0.01)
    assert 47 <= len(ranks) <= 49
    assert np.diff(ranks).max() < 0.03


SAVED_AS = {
    "tabs": lambda frame: frame.to_csv(sep="\t", index=False).encode(),
    "decimal commas": lambda frame: frame.to_csv(sep=";", decimal=",", index=False).encode(),
    "index": lambda frame: frame.sample(frac=1).sort_index().to_csv().encode(),
    "Windows": lambda frame: frame.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"),
    "UTF-16": lambda frame: frame.to_csv(index=False).encode("utf-16"),
    "quotes": lambda frame: frame.to_csv(index=False, quoting=1, na_rep="NA").encode(),
    "title": lambda frame: f"Clicks, March\n\n{frame.to_csv(index=False)},,,\n".encode(),
    "joined": lambda frame: (frame[:99].to_csv() + frame[99:].to_csv()).encode(),
    "money": lambda frame: frame.assign(spend=frame.spend.map("${:,}".format)).to_csv().encode(),
    "gzip": lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_gives_one_model_however_it_is_saved(frame, way):
    Path("other").write_bytes(SAVED_AS[way](frame))
    assert model_bytes("--data other --target click", "o") == model_bytes(
        "--data t.csv --target click"
    )


def test_parts_and_a_pipe_give_the_model_of_one_file(frame):
    whole = model_bytes("--data t.csv --target click")
    pieces = [frame[:0], frame[:7], frame[7:200][frame.columns[::-1]], frame[200:]]
    texts = [piece.to_csv(index=False, header=i < 3) for i, piece in enumerate(pieces)]
    save_parts("parts", texts)
    assert model_bytes("--data parts --target click") == whole
    assert model_bytes("--data /dev/stdin --target click", input=Path("t.csv").read_text()) == whole


@pytest.mark.unsanitized
def test_many_blocks_on_any_threads_or_streamed():
    frame = make_table(12_000)
    frame.to_csv("t.csv", index=False)
    flags = "--data t.csv --target click --id key --weight spend --no-shuffle --validation-split 0"
    whole = model_bytes(flags)
    assert (
        model_bytes(
            flags, "o", preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        )
        == whole
    )
    assert "streamed" in run(f"{flags} {QUICK} --model o --memory-limit 1M").stderr
    assert_same_tensors("o", "m", 1e-4)
    scored = pd.read_csv(
        io.StringIO(run("predict --model m --data t.csv --memory-limit 1M").stdout)
    )
    assert scored.id.tolist() == frame.key.tolist()
    np.testing.assert_allclose(scored[["p(1)"]][-300:], forward(encode(frame[-300:])), atol=1e-5)


def test_late_rows_can_change_a_columns_kind():
    codes = [str(row % 50) for row in range(6000)] + [f"c{row % 50}" for row in range(2000)]
    late = [""] * 7000 + ["x", "y"] * 500
    typo = ["12x" if row == 6500 else row % 97 for row in range(8000)]
    pd.DataFrame({"y": [0, 1] * 4000, "a": codes, "b": late, "c": typo}).to_csv(
        "t.csv", index=False
    )
    summary = report("inspect t.csv --target y")
    assert roles(summary) == {"y": "target", "a": "categorical", "b": "categorical", "c": "numeric"}
    assert "12x in row 6500" in summary["warnings"][0]


def test_ids_come_through_in_order_and_match_labels(frame):
    frame.loc[5, "key"] = frame.key[4]
    frame.loc[5, "click"] = frame.click[4]
    frame.to_csv("t.csv", index=False)
    run(f"{TABLE} --id key")
    scored = pd.read_csv(io.StringIO(run("predict --model m --data t.csv").stdout))
    assert scored.id.tolist() == frame.key.tolist()

    frame.drop(columns="click").to_csv("x.csv", index=False)
    frame[["key", "click"]].drop_duplicates()[::-1].to_csv("y.csv", index=False)
    assert "--id key" in run_offered_command("--data x.csv --labels y.csv", f"--model o {QUICK}")
    assert_same_tensors("o", "m", 0)
    assert_refused("--data x.csv --labels y.csv --format table", "--id key")


def test_a_file_with_no_header_goes_by_position(frame):
    columns = ["city", "click", "age", "shop"]
    frame[columns].to_csv("t.csv", index=False, header=False)
    assert "no header" in run(f"--data t.csv --target 2 --model m {QUICK}").stderr
    frame[["city", "age", "shop"]][:1].to_csv("one.csv", index=False, header=False)
    np.testing.assert_allclose(predict(data="one.csv"), predict(data="t.csv")[:1], atol=1e-6)
    assert report("evaluate --model m --data t.csv")["rows"] == len(frame)
    frame.to_csv("wide.csv", index=False, header=False)
    assert_refused("predict --model m --data wide.csv", "trained on 4 with no header")


def test_a_name_after_a_tab_of_padding_does_not_make_it_the_delimiter(frame):
    frame[["city", "age", "click"]].to_csv("t.csv", index=False)
    Path("padded.csv").write_text(Path("t.csv").read_text().replace(",", ",\t"))
    padded = model_bytes("--data padded.csv --target click")
    assert padded == model_bytes("--data t.csv --target click")


def test_the_index_of_joined_frames_is_no_feature(frame):
    pd.concat(rows.reset_index(drop=True) for _, rows in frame.groupby("click")).to_csv("t.csv")
    assert roles(report("inspect t.csv --target click"))["1"] == "ignored"
    assert_refused("--data t.csv --format table", "as in --target click", "--user and --item")


@pytest.mark.parametrize("sep", ",;\t")
def test_a_single_column_is_found_behind_an_index(frame, sep):
    frame[["city", "click"]].to_csv("t.csv", index=False)
    run(TABLE)
    frame[["city"]].to_csv("later.csv", sep=sep)
    np.testing.assert_array_equal(predict(data="later.csv"), predict(data="t.csv"))


def test_weights_are_those_of_a_file_of_them(frame):
    np.save("w.npy", frame.spend)
    by_file = model_bytes("--data t.csv --target click --ignore spend --sample-weights w.npy")
    assert model_bytes("--data t.csv --target click --weight spend") == by_file
    assert model_bytes("--data t.csv --target click --ignore spend") != by_file


def test_hashing_sets_the_size_and_keeps_no_values(frame):
    run(f"{TABLE} --hash-features 500 --epochs 30 --batch-size 16")
    description, ids = described()
    assert (description["network"]["features"], ids) == (500, [])
    assert report("evaluate --model m --data t.csv")["accuracy"] > 0.85


@pytest.mark.parametrize("size", [1e-4, 1e5])
@pytest.mark.parametrize("loss", ["mse", "mae", "huber"])
def test_amounts_of_any_size_are_learnt_and_given_in_their_own_units(frame, size, loss):
    frame["price"] = size * (10.5 + 2 * frame.member + (frame.city == "Lima"))
    frame[["price", "member", "city"]].to_csv("t.csv", index=False)
    flags = f"--data t.csv --target price --task regression --loss {loss} --hidden 8 --dropout 0"
    run(f"{flags} --model m --lr 0.03 --batch-size 32 --epochs 25")
    values = predict(data="t.csv")[:, 0]
    np.testing.assert_allclose(values, forward(encode(frame), raw=True)[:, 0], rtol=1e-5)
    error = np.abs(values - frame.price)
    assert error.mean() < 0.15 * size
    huber = np.where(error < 1, error**2 / 2, error - 0.5)
    scores = report("evaluate --model m --data t.csv")
    assert scores["mae"] == pytest.approx(error.mean(), rel=0.05)
    assert scores["loss"] == pytest.approx(
        {"mse": error**2, "mae": error, "huber": huber}[loss].mean(), rel=0.05
    )
    run(f"{flags} --init m --model o --epochs 0")
    assert_same_tensors("o", "m", 0)


def test_several_targets_and_lists_of_tags(frame):
    run(f"--data t.csv --target spend,member --model m {QUICK}")
    assert run("predict --model m --data t.csv").stdout.startswith("value(spend),value(member)\n")
    run(f"--data t.csv --target tags --model m {QUICK}")
    assert run("predict --model m --data t.csv").stdout.startswith("p(a),p(b),p(c),p(d),p(e)\n")
    assert report("evaluate --model m --data t.csv")["rows"] == len(frame)


def test_retraining_keeps_the_encoding_and_adds_new_values(frame):
    run(TABLE)
    before, known = described()
    later = make_table(seed=1).replace({"city": {"Lima": "Quito"}})
    later.to_csv("later.csv", index=False)
    run("--data later.csv --init m --model o --epochs 0 --shrink 0")
    after, ids = described("o")
    assert after["table"] == before["table"]
    assert ids[: len(known)] == known
    assert "0=Quito" in ids[len(known) :]
    old_values = frame[frame.shop == "s1"].dropna().assign(age=np.nan)
    old_values.to_csv("old.csv", index=False)
    np.testing.assert_array_equal(predict(data="old.csv", model="o"), predict(data="old.csv"))


def test_a_run_resumes_and_validates_on_another_file(frame):
    make_table(50, 1).to_csv("v.csv", index=False)
    flags = "--data t.csv --target spend --validation-data v.csv --hidden 8 --patience 9"
    whole = report(f"{flags} --epochs 4 --model m")
    assert whole["validation_rows"] == 50
    run(f"{flags} --epochs 2 --model o --checkpoint c")
    run(f"{flags} --epochs 4 --model o --checkpoint c --resume")
    assert Path("o").read_bytes() == Path("m").read_bytes()


def test_scoring_says_what_does_not_suit_the_model(frame):
    run(TABLE)
    frame.rename(columns={"age": "Age"}).to_csv("renamed.csv", index=False)
    assert_refused("predict --model m --data renamed.csv", "no column age", "Age")
    frame.assign(age="old").to_csv("words.csv", index=False)
    assert_refused("predict --model m --data words.csv", "line 2", "column age", "old")
    frame.drop(columns="click").to_csv("new.csv", index=False)
    assert_refused("evaluate --model m --data new.csv", "click", "--target")
    frame.assign(city=frame.city.str.upper()).to_csv("upper.csv", index=False)
    assert "column city" in run("predict --model m --data upper.csv --quiet").stderr
    np.save("x.npy", np.ones((2, 3)))
    assert_refused("predict --model m --data x.npy", "matrix")


@pytest.mark.parametrize(
    ("text", "flags", "phrase"),
    [
        ("y,a\n0,1\n1,2\n", "--target Y", "Write it as y"),
        ("y,a\n0,1\n1,2\n", "--target 3", "from 1 to 2"),
        ("y,a\n0,1\n1,2\n", "--target y --categorical y", "both target and categorical"),
        ("y,a\n0,1\n1,2\n", "--target y --user a --item y", "Give one kind"),
        ("y,a\n0,1\n1,2\n", "--target y --min-count 2 --hash-features 9", "no effect"),
        ("y,a\n0,x\n1,x\n", "--target y", "a is ignored (constant)"),
        ("y,a\n0,x\n1,y\n", "--target y --numeric a", "has no numbers"),
        ("y,a\n0,1\n,2\n1,3\n", "--target y", "line 3 has no label"),
        ("y,a,b\n0,1,2\n1,2\n", "--target y", "line 3: it has 2 fields"),
        ("y,a,b\n0,1,x\n1,2,Doe, J\n", "--target y", "line 3: it has 4 fields"),
        ('y,a\n0,"1,250"\n1,950\n', "--target y", "column a: line 2: the comma"),
        ("y;a\n0;1.250,5\n1;950,25\n", "--target y", 'grouped, such as "1.250,5"'),
        ("y;a\n0;1 250\n1;950\n", "--target y", "--categorical a"),
        ("y,a,w\n0,1,1\n1,2,x\n", "--target y --weight w", "line 3"),
        ("1 1:1\n0 2:1\n", "--target 1", "no columns to name"),
    ],
)
def test_mistakes_are_named(text, flags, phrase):
    Path("t.csv").write_text(text)
    assert_refused(f"--data t.csv {flags}", phrase)


def test_a_line_of_totals_and_dates_in_doubt_get_a_warning(frame):
    frame.assign(day=frame.day.dt.strftime("%d/%m/%Y %H:%M")).to_csv("o.csv", index=False)
    assert "--categorical day" in report("inspect o.csv --target click")["warnings"][0]
    with open("t.csv", "a") as file:
        file.write(f"Total{',' * 10}{frame.click.sum()}\n")
    assert "only once, in row 300" in report("inspect t.csv --target click")["warnings"][0]


def test_text_that_starts_like_a_comment_is_a_row():
    Path("t.csv").write_text("note,y\n# one fan,1\n% off today,0\n# a comment\n## big,1\n")
    assert report("inspect t.csv --target y --text note --min-count 1")["rows"] == 3


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (450_000_000,) * 2)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (lambda: ("1," * 200_000 + "1\n") * 3, "limit of 16384"),
        (
            lambda: "y,a\n" + "0,b\n" * 50 + f"1,{'x' * 17_000_000}\n",
            "line 52: its cell in column a",
        ),
        (lambda: 'y,a\n0,b\n1,"' + "open\n" * 14_000_000, "line 3: it goes on for over"),
    ],
    ids=["columns", "cell", "line"],
)
def test_limits_are_refused_in_little_memory(text, phrase):
    Path("t.csv").write_text(text())
    assert phrase in run("--data t.csv --target 1", 2, preexec_fn=capped).stderr


@pytest.mark.unsanitized
def test_too_many_values_are_refused_and_can_be_hashed():
    with open("t.csv", "w") as file:
        file.write("y,a\n")
        for row in range(3000):
            file.write(f"{row % 2},{'|'.join(f'{row}-{i:090}' for i in range(300))}\n")

    def little():
        resource.setrlimit(resource.RLIMIT_RSS, (60_000_000,) * 2)

    refusal = run("inspect t.csv --target y --min-count 1", 2, preexec_fn=little).stderr
    assert "column a has too many different values" in refusal
    assert (
        report("inspect t.csv --target y --hash-features 1000", preexec_fn=little)["rows"] == 3000
    )


def one_hot_and_scaled(train, test, logs):
    both = pd.concat([train, test])
    numbers = both.select_dtypes("number").fillna(0)
    numbers = np.arcsinh(numbers) if logs else numbers
    words = both.drop(columns=numbers.columns).fillna("")
    words = words.apply(
        lambda column: column.where(column.map(column.value_counts()) >= 10, "rare")
    )
    x = np.hstack([(numbers - numbers.mean()) / numbers.std(), pd.get_dummies(words, dtype=float)])
    return x[: len(train)], x[len(train) :]


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("name", "target", "options"),
    [
        ("census_{}.csv.gz", 14, {"header": None}),
        ("criteo_{}.tsv.gz", 0, {"header": None, "sep": "\t"}),
        ("houses_{}.csv.gz", 8, {}),
    ],
)
def test_real_tables_train_as_they_are_and_match_a_linear_model(name, target, options):
    files = [shared("tables/" + name.format(part)) for part in ("train", "test")]
    run(f"--data {files[0]} --target {target + 1} --model m")
    scores = predict(data=files[1])[:, 0]
    frames = [pd.read_csv(file, **options) for file in files]
    y, y_test = (frame.pop(frame.columns[target]) for frame in frames)
    x, x_test = one_hot_and_scaled(*frames, logs="criteo" in name)
    if "houses" in name:
        linear = Ridge().fit(x, y).predict(x_test)
        assert root_mean_squared_error(y_test, scores) < 0.8 * root_mean_squared_error(
            y_test, linear
        )
    else:
        linear = LogisticRegression(C=0.1, max_iter=500).fit(x, y).decision_function(x_test)
        assert roc_auc_score(y_test, scores) > roc_auc_score(y_test, linear) - 0.01
