"""The command reaches good scores on real data sets. They are worked out here from its predictions.

The slower runs need SPARSETRAIN_SLOW_TESTS=1. pytest -s shows the scores.
"""

import functools

import numpy as np
import pytest
import scipy.sparse
from sklearn import metrics

from harness import predict, report, shared, slow

pytestmark = pytest.mark.unsanitized

RECIPE = "--activation tanh --normalize-rows --input-dropout 0.5 --loss multinomial"
THIRTY_EPOCHS = f"{RECIPE} --epochs 30 --validation-split 0"


def recall_of_lists(y, lists):
    hits = np.take_along_axis(y, lists, axis=1).sum(axis=1)
    return np.mean(hits[y.any(axis=1)] / y.sum(axis=1)[y.any(axis=1)])


# For each set: the flags of train and of predict, and the score of the predictions.
SETS = {
    "news20": ("", "", lambda y, p: metrics.accuracy_score(y, p.argmax(axis=1))),
    "adult": ("", "", metrics.roc_auc_score),
    "bibtex": ("", "", lambda y, p: y[np.arange(len(y)), p.argmax(axis=1)].mean()),
    "movielens_ratings": ("--task regression", "", metrics.root_mean_squared_error),
    "citeulike": ("", "--top-k 20", recall_of_lists),
}


@functools.cache
def score(name, flags="", precision="fp32"):
    folder = shared(f"data/{name}")
    training, predicting, measure = SETS[name]
    [labels], [test_labels] = folder.glob("y_train.*"), folder.glob("y_test.*")
    common = f"--precision {precision}"
    files = f"--data {folder}/x_train.npz --labels {labels} --model m"
    epochs = report(f"{files} {training} {flags} {common}")["epochs"]
    if test_labels.suffix == ".npz":
        y = scipy.sparse.load_npz(test_labels).astype(bool).toarray()
    else:
        y = np.load(test_labels)
    value = measure(y, predict(f"{predicting} {common}", folder / "x_test.npz"))
    print(f"\n{name} {flags} {precision}: {value:.4f} after {len(epochs)} epochs")
    return value


def test_news20_accuracy():
    assert score("news20") >= 0.84


def test_adult_auc():
    assert score("adult") >= 0.90


def test_bibtex_precision_at_1():
    assert score("bibtex") >= 0.62


def test_movielens_rmse():
    assert score("movielens_ratings") <= 0.86


@slow
def test_citeulike_with_a_network():
    assert score("citeulike", THIRTY_EPOCHS) >= 0.31


@slow
def test_citeulike_with_sampled_softmax_is_near_the_full_softmax():
    sampled = score("citeulike", f"{THIRTY_EPOCHS} --sampled-softmax 1000")
    assert sampled >= score("citeulike", THIRTY_EPOCHS) - 0.02


@slow
def test_citeulike_with_default_flags():
    assert score("citeulike") >= 0.325


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=slow if name in ("news20", "citeulike") else ()) for name in SETS],
)
def test_a_bf16_table_ends_within_three_thousandths(name):
    assert score(name, "--table-precision bf16") == pytest.approx(score(name), abs=0.003)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=slow if name in ("news20", "citeulike") else ()) for name in SETS],
)
def test_half_precision_ends_within_half_a_point(name, precision):
    run = (name, THIRTY_EPOCHS) if name == "citeulike" else (name,)
    assert score(*run, precision=precision) == pytest.approx(score(*run), abs=0.005)
