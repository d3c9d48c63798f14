"""Each metric equals scikit-learn's. 61 rows leave padding on 3 replicas, and on 4."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from sklearn import metrics

from harness import DATA, assert_refused, predict, report, save_labels, save_problem, train

QUICK = "--hidden 8 --epochs 3 --lr 0.03 --dropout 0"
RANKING = "precision@1,precision@3,recall@3,ndcg@3,ndcg@100"


def problem_with_ties(classes):
    """Rows repeat with other labels, so that their scores tie."""
    x, y = save_problem(rows=61, classes=classes, noise=1)
    scipy.sparse.save_npz("x.npz", x[np.arange(61) % 45])
    return y


def tags(outputs=7):
    problem_with_ties(2)
    y = np.random.default_rng(0).uniform(size=(61, outputs)) < 1.5 / outputs
    assert not y.any(axis=1).all()
    return y


def ranking_scores(gains, scores):
    gains, scores = gains[gains.any(axis=1)], scores[gains.any(axis=1)]
    places = (-scores).argsort(axis=1).argsort(axis=1)
    return {
        "precision@1": metrics.precision_score(gains > 0, places < 1, average="samples"),
        "precision@3": metrics.precision_score(gains > 0, places < 3, average="samples"),
        "recall@3": metrics.recall_score(gains > 0, places < 3, average="samples"),
        "ndcg@3": metrics.ndcg_score(gains, scores, k=3),
        "ndcg@100": metrics.ndcg_score(gains, scores, k=100),
    }


def assert_scores(expected):
    for replicas in [1, 3, 4]:
        flags = f"--metrics {','.join(expected)} --replicas {replicas}"
        scores = report(f"evaluate --model m {DATA} {flags}")
        ranked = ["ranked_rows"] if any("@" in name for name in expected) else []
        assert scores.keys() == {"rows", "loss", *expected, *ranked}
        assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_binary():
    y = problem_with_ties(2)
    train(QUICK)
    p = predict()[:, 0]
    assert set(p[y == 0]) & set(p[y == 1])
    assert_scores(
        {
            "accuracy": metrics.accuracy_score(y, p > 0.5),
            "auc": metrics.roc_auc_score(y, p),
            "log_loss": metrics.log_loss(y, p),
            "logloss": metrics.log_loss(y, p),
        }
    )


def test_multiclass():
    y = problem_with_ties(5)
    train(QUICK)
    p = predict()
    assert_scores(
        {
            "accuracy": metrics.accuracy_score(y, p.argmax(axis=1)),
            "auc": metrics.roc_auc_score(y, p, multi_class="ovr"),
            "log_loss": metrics.log_loss(y, p),
            "recall@2": metrics.top_k_accuracy_score(y, p, k=2),
            **ranking_scores(np.eye(5)[y], p),
        }
    )
    soft = report(f"evaluate --model m {DATA} --metrics accuracy,auc,{RANKING}")
    save_labels(0.1 + 0.5 * np.eye(5)[y])
    assert_scores({name: soft[name] for name in soft.keys() - {"rows", "ranked_rows", "loss"}})


def test_multilabel():
    y = tags()
    save_labels(scipy.sparse.csr_array(y))
    train(f"{QUICK} --epochs 30 --validation-split 0")
    p = predict()
    assert metrics.accuracy_score(y, p > 0.5) > metrics.accuracy_score(y, 0 * y)
    assert_scores(
        {
            "accuracy": metrics.accuracy_score(y, p > 0.5),
            "auc": metrics.roc_auc_score(y, p),
            "log_loss": metrics.log_loss(y.ravel(), p.ravel()),
            **ranking_scores(y, p),
        }
    )


def test_counts_are_the_gains_of_ndcg():
    y = tags(outputs=150) * (1 + np.arange(150) % 4)
    save_labels(scipy.sparse.csr_array(y))
    train(f"{QUICK} --loss multinomial")
    p = predict()
    assert_scores({"log_loss": -(y * np.log(p)).sum(axis=1).mean(), **ranking_scores(y, p)})


@pytest.mark.parametrize("outputs", [1, 3])
def test_regression(outputs):
    save_problem(rows=61)
    y = np.random.default_rng(0).normal(size=(61, outputs)) * (1 + np.arange(outputs))
    save_labels(y)
    train(f"{QUICK} --loss huber")
    p = predict()
    assert_scores(
        {"rmse": metrics.mean_squared_error(y, p) ** 0.5, "mae": metrics.mean_absolute_error(y, p)}
    )


def test_an_undefined_metric_is_null():
    y = tags()
    save_labels(y)
    train(QUICK)
    save_labels(0 * y)
    scores = report(f"evaluate --model m {DATA} --metrics auc,recall@2")
    assert (scores["auc"], scores["recall@2"]) == (None, None)
    assert scores["loss"] > 0


@pytest.mark.unsanitized
def test_auc_of_more_scores_than_are_kept_skips_labels_that_no_row_has():
    save_problem(rows=1100)
    y = np.random.default_rng(0).uniform(size=(1100, 5)) < 0.3
    save_labels(
        scipy.sparse.hstack([scipy.sparse.csr_array(y), scipy.sparse.csr_array((1100, 16000))])
    )
    train("--hidden 4 --epochs 0 --loss multinomial")
    logarithms = scipy.special.log_softmax(predict("--logits"), axis=1)
    assert_scores({"auc": metrics.roc_auc_score(y, logarithms[:, :5])})


def test_training_reports_what_it_tallies_and_validation_all():
    y = problem_with_ties(2)
    [epoch] = train(
        f"{QUICK} --epochs 1 --metrics auc,accuracy --split tail --validation-split 0.5"
    )["epochs"]
    assert "accuracy" in epoch
    assert "auc" not in epoch
    assert epoch["val_auc"] == pytest.approx(metrics.roc_auc_score(y[30:], predict()[30:]))


def test_defaults_and_refusals_by_task():
    y = tags()
    for labels, flags, defaults, unsuited in [
        (y[:, 0], "", {"accuracy", "auc", "log_loss"}, ["rmse", "recall@1", "gauc", "ndcg@3"]),
        (
            y,
            "--loss multinomial",
            {"precision@1", "recall@20", "ndcg@20", "ranked_rows"},
            ["accuracy", "mae"],
        ),
        (y - 0.5, "", {"rmse", "mae"}, ["auc", "recall", "recall@0", "recall@2x", "mae@1"]),
    ]:
        save_labels(labels)
        train(f"--hidden 4 --epochs 0 {flags}")
        assert report(f"evaluate --model m {DATA}").keys() == {"rows", "loss", *defaults}
        for name in unsuited:
            assert_refused(f"evaluate --model m {DATA} --metrics {name}", "--metrics", name)


@pytest.mark.parametrize("flags", ["", "--replicas 3", "--memory-limit 32K"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
def test_pr_auc_f1_calibration_and_r2_are_scikit_learns(task, flags):
    """A third of the rows are empty, so their scores tie."""
    x, y = save_problem(3000, 10, 2 if task == "binary" else 4, density=0.1, noise=0.5)
    if task in ("multilabel", "regression"):
        y = x[:, :3].toarray() + np.random.default_rng(0).random((3000, 3))
        y = y > 0.7 if task == "multilabel" else y * 1000
    save_labels(y if y.ndim == 1 else scipy.sparse.csr_matrix(y))
    train(f"--hidden 8 --epochs 3 --lr 0.03 --task {task}")
    p = predict()
    if task == "regression":
        expected = {"r2": metrics.r2_score(y, p)}
    elif task == "binary":
        expected = {
            "pr_auc": metrics.average_precision_score(y, p),
            "f1": metrics.f1_score(y, p > 0.5),
            "calibration": p.mean() / y.mean(),
        }
    else:
        chosen, average = (p.argmax(1), "macro") if task == "multiclass" else (p > 0.5, "micro")
        expected = {
            "pr_auc": metrics.average_precision_score(y, p),
            "f1": metrics.f1_score(y, chosen, average=average),
        }
    found = report(f"evaluate --model m {DATA} --metrics {','.join(expected)} {flags}")
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("flags", ["", "--replicas 3 --memory-limit 32K"])
@pytest.mark.parametrize(
    "source, task",
    [("qid", "binary"), ("qid", "multiclass"), ("table", "binary"), ("table", "regression")],
)
def test_gauc_and_ndcg_by_group_are_scikit_learns(source, task, flags):
    random = np.random.default_rng(0)
    groups, kinds = random.integers(200, size=2000), random.integers(12, size=2000)
    y = random.binomial(1 if task == "binary" else 3, 0.03 + kinds / 25)
    rows = zip(y, groups, kinds, strict=True)
    with open("data", "w") as file:
        if source == "qid":
            file.writelines(f"{label} qid:{group} {kind + 1}:1\n" for label, group, kind in rows)
        else:
            file.writelines(
                ["y,user,kind\n", *(f"{label},u{group},k{kind}\n" for label, group, kind in rows)]
            )
    columns = "--target y --group user" if source == "table" else ""
    result = report(f"--data data {columns} --task {task} --model m --hidden none --epochs 3")
    assert ("val_gauc" in result["baseline"]) == (task == "binary")
    p = predict(data="data")
    scores = p @ np.arange(4) if task == "multiclass" else p[:, 0]
    each = [(y[groups == group], scores[groups == group]) for group in np.unique(groups)]
    expected = {
        "ndcg@3": np.mean(
            [metrics.ndcg_score([a], [b], k=3) if len(a) > 1 else 1 for a, b in each if a.any()]
        )
    }
    if task == "binary":
        aucs, sizes = zip(
            *((metrics.roc_auc_score(a, b), len(a)) for a, b in each if np.ptp(a)), strict=True
        )
        expected["gauc"] = np.average(aucs, weights=sizes)
    found = report(f"evaluate --model m --data data --metrics {','.join(expected)} {flags}")
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def test_validation_scores_down_sampled_rows_as_they_are():
    save_problem(400, classes=2)
    [epoch] = train("--hidden 8 --epochs 1 --negative-rate 0.1")["epochs"]
    assert epoch["val_log_loss"] == pytest.approx(epoch["val_loss"], rel=1e-5)
