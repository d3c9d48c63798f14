"""What a run chooses from its data, and what it says of the result."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
from safetensors.numpy import load_file
from sklearn import metrics

from harness import DATA, assert_refused, predict, report, run, save_labels, save_problem, train


def save_ids(rows=400, ids=120):
    """Each row has one of three common ids and one of many rare ones."""
    random = np.random.default_rng(0)
    columns = np.c_[random.integers(3, size=rows), 3 + (ids ** random.random(rows)).astype(int)]
    x = scipy.sparse.csr_matrix(
        (np.ones(2 * rows), columns.ravel(), 2 * np.arange(rows + 1)), (rows, 2 * ids)
    )
    y = (random.random(rows) < 0.1 + 0.4 * columns[:, 0]).astype(int)
    scipy.sparse.save_npz("x.npz", x)
    np.save("y.npy", y)
    return x, y


@pytest.mark.parametrize(
    "flags", ["", "--validation-split 0", "--validate-every 2", "--hidden none"]
)
def test_the_flags_that_it_prints_give_the_same_model(flags):
    save_ids()
    chosen = train(f"--epochs 20 {flags}")["chosen"]
    assert "--penalize scaled" in chosen
    assert f"Chosen from the data: {chosen}\n" in run(f"{DATA} --epochs 0 --model z {flags}").stderr
    assert train(f"--epochs 20 {flags} {chosen}", "again")["chosen"] == ""
    assert Path("m").read_bytes() == Path("again").read_bytes()


@pytest.mark.parametrize(
    "flags", ["--lr 0.001", "--optimizer adam", "--l2 0", "--schedule constant", "--beta1 0.89"]
)
def test_any_flag_of_the_optimizer_leaves_the_others_as_in_keras(flags):
    save_ids()
    result = train(f"--epochs 30 {flags}")
    assert result["chosen"] == ""
    assert {epoch["lr"] for epoch in result["epochs"]} == {0.001}


@pytest.mark.parametrize(
    "flags", ["", "--replicas 3 --shard-first-layer", "--replicas 4", "--memory-limit 12K"]
)
def test_a_scaled_penalty_follows_its_definition_in_float64(flags):
    x, y = save_ids()
    rate, l2, batch = 0.5, 0.002, 16
    result = train(
        f"--hidden none --optimizer sgd --lr {rate} --l2 {l2} --penalize scaled --epochs 2 "
        f"--batch-size {batch} --no-shuffle --split tail --validation-split 0.2 "
        f"--monitor loss {flags}"
    )
    assert ("streamed" in str(result["notes"])) == ("limit" in flags)
    x, y = x[:320], y[:320]
    chance = 1 - (1 - x.getnnz(axis=0) / 320) ** batch
    weights, bias = np.zeros(x.shape[1]), scipy.special.logit((y.sum() + 0.5) / 321)
    for first in [*range(0, 320, batch)] * 2:
        rows = x[first : first + batch]
        deltas = (scipy.special.expit(rows @ weights + bias) - y[first : first + batch]) / batch
        touched = np.unique(rows.indices)
        weights[touched] -= rate * (
            (rows.T @ deltas)[touched] + 2 * l2 * weights[touched] / chance[touched]
        )
        bias -= rate * deltas.sum()
    np.testing.assert_allclose(load_file("m")["layers.0.weight"][:, 0], weights, atol=1e-6)


def test_features_that_training_never_saw_add_nothing():
    x, _ = save_ids()
    train("--epochs 3")
    with_unseen = x.tolil()
    with_unseen[:, -1] = 5
    scipy.sparse.save_npz("more.npz", with_unseen.tocsr())
    np.testing.assert_array_equal(predict(data="more.npz"), predict())


@pytest.mark.parametrize("flags", ["--hidden none", ""])
@pytest.mark.parametrize("rows", [20, 200])
def test_few_separable_rows_are_separated(flags, rows):
    y = np.arange(rows) % 3 == 0
    Path("x.svm").write_text("".join(f"{int(each)} {1 + each}:1\n" for each in y))
    run(f"--data x.svm --model m {flags}")
    np.testing.assert_array_equal(predict(data="x.svm")[:, 0] > 0.5, y)


def test_patience_follows_the_spacing_of_validations():
    save_problem(3000, noise=1)
    result = train("--hidden 8 --lr 0.01 --batch-size 16 --validate-every 2")
    assert result["stopped_early"]
    assert result["steps"] - result["best_step"] >= 3 * 2700 / 16


def trained_rows(flags):
    """Each row of x.svm or t.csv has a feature of its own, which moves only if the row trains."""
    result = report(f"{flags} --model m --hidden none --epochs 1")
    return result, load_file("m")["layers.0.weight"].any(axis=1)


@pytest.mark.parametrize("counts", [(298, 2), (294, 6), (150, 90, 57, 2, 1)])
@pytest.mark.parametrize("flags", ["--seed 1", "--seed 2 --memory-limit 16K --batch-size 8"])
def test_a_split_takes_its_share_of_each_class(counts, flags):
    y = np.repeat(np.arange(len(counts)), counts)
    Path("x.svm").write_text("".join(f"{each} {i + 1}:1\n" for i, each in enumerate(y)))
    result, trained = trained_rows(f"--data x.svm --metrics auc {flags}")
    assert (result["split"], result["validation_rows"]) == ("stratified", 30)
    held_out = np.bincount(y[~trained], minlength=len(counts))
    np.testing.assert_allclose(held_out, np.array(counts) / 10, atol=1.01)
    np.testing.assert_array_equal(held_out > 0, np.array(counts) > 1)
    assert result["epochs"][0]["val_auc"] is not None


@pytest.mark.parametrize("flags", ["", "--memory-limit 16K --batch-size 8"])
def test_a_split_keeps_each_query_whole(flags):
    queries = np.random.default_rng(0).integers(60, size=400)
    Path("x.svm").write_text(
        "".join(f"{i % 2} qid:{query} {i + 1}:1\n" for i, query in enumerate(queries))
    )
    result, trained = trained_rows(f"--data x.svm {flags}")
    assert result["split"] == "group"
    assert abs(result["validation_rows"] - 40) <= np.bincount(queries).max() / 2
    assert not set(queries[trained]) & set(queries[~trained])


def test_a_tables_split_follows_its_time_or_else_its_groups():
    random = np.random.default_rng(0)
    days, shops = random.permutation(400) // 4, random.integers(20, size=400)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    pd.DataFrame(
        {
            "day": dates,
            "shop": [f"s{i}" for i in shops],
            "x": days,
            "y": days + 0.5,
            "z": shops + 0.5,
        }
    ).to_csv("t.csv", index=False)
    table = "--data t.csv --model m --epochs 1 --validation-split 0.05"
    result = report(f"{table} --target y --time day --group shop")
    assert (result["split"], result["validation_rows"]) == ("time", 20)
    assert result["baseline"]["val_mae"] == pytest.approx(50)

    result = report(f"{table} --target z --group shop")
    assert result["split"] == "group"
    assert result["validation_rows"] in np.bincount(shops)
    assert result["baseline"]["val_r2"] is None, "one shop has one value"
    assert report(f"{table} --target z --group shop --split random")["split"] == "random"
    assert_refused(f"{table} --target z --split time", "t.csv", "--time")
    assert_refused(f"{table} --target z --time shop", "t.csv", "line 2", "shop", "2024-12-31")


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", "multilabel"])
def test_the_baseline_is_the_best_constant_of_the_training_rows(task):
    x, y = save_problem(2000, classes=2 if task == "binary" else 5)
    y = {"regression": y * 1000.5, "multilabel": x[:, :6].toarray() > np.arange(6) / 8}.get(task, y)
    save_labels(y)
    baseline = train("--epochs 1 --split tail --hidden 4")["baseline"]
    seen, held = y[:1800], y[1800:]
    if task == "regression":
        p = np.full(200, seen.mean())
        expected = {"loss": metrics.mean_squared_error(held, p), "r2": metrics.r2_score(held, p)}
    elif task == "multilabel":
        p = np.tile(seen.mean(0), (200, 1))
        expected = {
            "loss": 6 * metrics.log_loss(held.ravel(), p.ravel()),
            "precision@1": held[held.any(1), p[0].argmax()].mean(),
        }
    else:
        p = np.tile(np.bincount(seen) / 1800, (200, 1))
        expected = {"loss": metrics.log_loss(held, p), "accuracy": np.mean(held == p[0].argmax())}
        expected |= {"auc": 0.5, "log_loss": expected["loss"]} if task == "binary" else {}
    for name, value in expected.items():
        assert baseline[f"val_{name}"] == pytest.approx(value, rel=1e-3), name


@pytest.mark.parametrize(
    "flags",
    ["--loss huber --huber-delta 0.7", "--loss mae", "--task multiclass --label-smoothing 0.2"],
)
def test_the_baselines_loss_is_that_of_a_network_that_ignores_the_features(flags):
    _, y = save_problem(200)
    np.save("y.npy", y * 9.5)
    np.save("w.npy", 1 + np.arange(200) % 3)
    result = train(f"--hidden none --lr 0 --epochs 1 --sample-weights w.npy {flags}")
    [epoch] = result["epochs"]
    assert result["baseline"] == pytest.approx(
        {name: epoch[name] for name in result["baseline"]}, rel=1e-5, abs=1e-6
    )


def test_a_model_that_has_learnt_nothing_or_not_enough_says_so():
    _, y = save_problem(3000)
    assert "warnings" not in train("--hidden 32")
    [warning] = train("--hidden 32 --epochs 3")["warnings"]
    assert "still improving" in warning and "--epochs" in warning
    [warning] = train("--hidden 32 --optimizer sgd --lr 30 --epochs 5")["warnings"][:1]
    assert "no better than a constant" in warning and "--lr" in warning
    np.save("y.npy", np.random.default_rng(0).permutation(y))
    said = run(f"{DATA} --model m --hidden 32").stderr
    assert re.search(r"Model: +val_loss (\S\S\S).*\nConstant: +val_loss \1", said)
    assert "better than a constant" in said and "labels are in the order of the rows" in said


def test_scores_show_their_significant_digits():
    x, _ = save_problem(200)
    for scale, pattern in (1e-6, r"rmse \d\.\d{3}e-0\d\b"), (1e5, r"rmse \d{5,6}\b"):
        np.save("y.npy", scale * (x @ np.ones(40)))
        assert re.search(pattern, run(f"{DATA} --model m --epochs 1").stderr)
