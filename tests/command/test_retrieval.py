"""Filters, vectors, similar items, the index, and a ranking model's candidates."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from events import LOG, QUICK, cosines, histories, save_events, save_list

from harness import assert_refused, predict, report, run

PREDICT = "predict --model m --data log.csv"
both_precisions = pytest.mark.parametrize("seen", ["fp32", "bf16"], indirect=True)


def ranked(flags):
    """Each row's items, and their scores."""
    table = pd.read_csv(io.StringIO(run(flags).stdout), index_col=0)
    return table.iloc[:, ::2], table.iloc[:, 1::2].to_numpy(float)


def assert_best(flags, scores, k):
    items, found = ranked(f"{flags} --top-k {k}")
    scores = scores.loc[items.index]
    np.testing.assert_allclose(found, -np.sort(-scores.to_numpy())[:, :k], atol=1e-5)
    np.testing.assert_allclose(
        found, [scores.loc[row, each] for row, each in items.iterrows()], atol=1e-5
    )


@pytest.fixture
def seen(request):
    table = histories(save_events())
    run(f"{LOG} --model m {QUICK} --table-precision {getattr(request, 'param', 'fp32')}")
    return table


@both_precisions
def test_filters_and_seen_items(seen):
    scores = cosines(seen)
    assert_best(f"{PREDICT} --include-seen", scores, 5)
    scores = scores.mask(seen > 0)
    assert_best(PREDICT, scores, 5)
    save_list("only.txt", seen.columns[::3])
    save_list("except.txt", [*seen.columns[::2], "gone"])
    run("index --model m")
    for more in "", "--approximate":
        assert_best(
            f"{PREDICT} --only only.txt --except except.txt {more}", scores.iloc[:, 3::6], 5
        )
    save_list("only.txt", [])
    assert_refused(f"{PREDICT} --top-k 5 --only only.txt", "only.txt", "empty")


@both_precisions
def test_vectors_give_the_scores_and_the_similar_items(seen):
    run("embed --model m --items --output items.npy")
    run("embed --model m --data log.csv --output users.csv")
    items = pd.DataFrame(np.load("items.npy"), pd.read_csv("items.ids.csv").iloc[:, 0])
    users = pd.read_csv("users.csv", index_col=0)
    expected = cosines(seen).loc[users.index, items.index]
    np.testing.assert_allclose(users.to_numpy() @ items.to_numpy().T, expected, atol=1e-5)
    assert_best("similar --model m", (items @ items.T).mask(np.eye(200, dtype=bool)), 4)
    assert_refused("similar --model m --items gone", "gone")


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", ["--tied", "--no-tied"])
def test_the_index_reaches_the_recall_that_it_reports(kind):
    save_events(users=1000, items=2000, each=20)
    run(f"{LOG} --model m --hidden 20 --epochs 2 {kind}")
    built = report("index --model m --data log.csv")
    assert built["recall"] >= 0.95 and built["breadth"] < 1000
    exact, found = (predict(f"--top-k 20 {more}", "log.csv") for more in ("", "--approximate"))
    recall = (exact[:, :, None] == found[:, None, :]).any(axis=2).mean()
    assert recall == pytest.approx(built["recall"], abs=0.02)


@pytest.mark.unsanitized
def test_the_index_finds_both_tastes_of_new_users():
    def save_users(name, users, seed):
        random = np.random.default_rng(seed)
        tastes = np.tile(random.integers(60, size=(users, 2)), 10)
        items = (100 * tastes + random.integers(100, size=tastes.shape)).ravel()
        pairs = np.arange(users).repeat(20), items
        scipy.sparse.save_npz(name, scipy.sparse.csr_array((items >= 0, pairs), (users, 6000)))

    save_users("x.npz", 3000, 0)
    save_users("new.npz", 200, 1)
    run("--data x.npz --labels x.npz --model m --hidden 48 --epochs 12 --negatives 200 --lr 0.02")
    assert report("index --model m --data x.npz")["breadth"] < 100
    exact, found = (predict(f"--top-k 20 {more}", "new.npz") for more in ("", "--approximate"))
    assert (exact[:, :, None] == found[:, None, :]).any(axis=2).mean() >= 0.95


def test_an_index_serves_its_own_model_alone(seen):
    flags = f"{PREDICT} --top-k 5 --approximate"
    assert_refused(flags, "no index", "sparsetrain index")
    run("index --model m")
    assert_refused("predict --model m.index --data log.csv", "this is an index")
    good = Path("m.index").read_bytes()
    Path("m.index").write_bytes(good[:-200] + bytes([good[-200] ^ 1]) + good[-199:])
    assert_refused(flags, "m.index", "damaged")
    Path("m.index").write_bytes(good)
    run(f"{LOG} --model other {QUICK} --seed 1")
    shutil.copy("other", "m")
    assert_refused(flags, "m.index", "another model")


@pytest.mark.parametrize("more", ["", "--normalize-rows", "--hash-features 16"])
def test_candidates_score_as_whole_rows_do(more):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "city": random.choice(list("abc"), 300),
            "age": random.random(300) * 50,
            "product": random.choice(list("pqrstu"), 300),
            "price": random.random(300),
            "click": random.integers(2, size=300),
        }
    )
    table.to_csv("t.csv", index=False)
    run(f"--data t.csv --target click --model m --hidden 9,5 --epochs 2 {more}")
    table[["city", "age"]][:1].to_csv("user.csv", index=False)
    table[["price", "product"]].to_csv("items.csv", index=False)
    table.assign(city=table.city[0], age=table.age[0]).to_csv("whole.csv", index=False)
    np.testing.assert_allclose(
        predict("--context user.csv", "items.csv"), predict(data="whole.csv"), atol=1e-6
    )
