from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from safetensors.numpy import load_file
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight

from harness import DATA, assert_refused, predict, report, run, save_labels, save_problem, train

QUICK = "--hidden 4 --epochs 1"


def weights_for(labels, flags=""):
    save_labels(labels)
    train(f"{QUICK} {flags}")
    return {name: tensor.tolist() for name, tensor in load_file("m").items()}


def test_every_spelling_of_the_same_classes_trains_the_same_weights():
    _, y = save_problem()
    expected = weights_for(y)
    one_hot = np.eye(3)[y]
    types = ["i1", "u1", "i2", "u4", "u8", ">i4", "f2", "f4", ">f8", np.longdouble]
    for labels in [
        *(y.astype(dtype) for dtype in types),
        y[:, None],
        y + 1,
        np.array([-70, 9, 100])[y],
        y + 2**62,
        one_hot,
        one_hot.astype(bool),
        np.asfortranarray(one_hot, "f4"),
        scipy.sparse.csc_array(one_hot),
        scipy.sparse.csr_array(y[:, None]),
    ]:
        assert weights_for(labels) == expected, labels.dtype
    assert weights_for(y / 2, "--task multiclass") == expected


def test_two_classes_have_one_output_for_the_greater():
    _, y = save_problem(classes=2)
    expected = weights_for(y)
    for labels in [y.astype(bool), 2 * y - 1, y + 0.5]:
        assert weights_for(labels) == expected
    assert weights_for(np.eye(2)[y], "--task binary") == expected

    np.save("y.npy", np.array([-1, 1])[y])
    assert train("--hidden none --lr 0.1 --validation-split 0")["task"] == "binary"
    assert np.array_equal(predict() > 0.5, y[:, None] == 1)


def test_two_one_hot_columns_have_two_outputs():
    _, y = save_problem(classes=2)
    assert weights_for(np.eye(2)[y]) == weights_for(y, "--task multiclass")
    assert predict().shape == (60, 2)


def test_predictions_use_the_users_class_numbers():
    _, y = save_problem()
    np.save("y.npy", np.array([7, 2**64 - 1, 2**53 + 1], dtype="u8")[y])
    train(QUICK)
    header = run("predict --model m --data x.npz").stdout.splitlines()[0]
    assert header == f"class,p(7),p({2**53 + 1}),p({2**64 - 1})"


def test_a_test_file_may_lack_classes_but_not_add_them():
    x, y = save_problem()
    np.save("y.npy", 10 * y)
    train(QUICK)
    expected = -np.log(predict()[y == 2, 2]).mean()
    scipy.sparse.save_npz("x.npz", x[y == 2])
    np.save("y.npy", np.full((y == 2).sum(), 20.0))
    assert report(f"evaluate --model m {DATA}")["loss"] == pytest.approx(expected, rel=1e-5)
    np.save("y.npy", np.full((y == 2).sum(), 2))
    assert_refused(f"evaluate --model m {DATA}", "y.npy", "row 0 has class 2")
    np.save("y.npy", np.eye(4)[y[y == 2]])
    assert_refused(f"evaluate --model m {DATA}", "4 one-hot columns", "3 classes")


AT_ROW_4 = np.arange(60) == 4
BAD_LABELS = {
    "59 labels, but x.npz has 60 rows": lambda y: y[1:],
    "transposed": lambda y: y[:40],
    "row 4 is nan": lambda y: np.where(AT_ROW_4, np.nan, y),
    "every row has class 3": lambda y: 0 * y + 3,
    "row 4, column 0 is NaN": lambda y: np.where(AT_ROW_4[:, None], np.nan, np.eye(3)[y]),
    "row 0, column 0 is infinite or too large": lambda y: 1e300 * np.eye(3)[y],
    "row 4 is too large for float32": lambda y: np.where(AT_ROW_4, 1e300, y / 2),
    "3 label rows, but x.npz has 60 rows": lambda y: np.eye(3)[y].T,
    "row 0, column 0 is -1": lambda y: scipy.sparse.csr_array(-np.eye(3)[y]),
    "--loss multinomial": lambda y: scipy.sparse.csr_array(2 * np.eye(3)[y]),
    "shape is (60, 1, 1)": lambda y: y[:, None, None],
    "shape is ()": lambda y: y[0],
    "shape is (0,)": lambda y: y[:0],
    "Save labels of shape (rows,).": lambda y: np.eye(3)[y].astype(str),
    "row 4 is inf": lambda y: np.where(AT_ROW_4, np.inf, y),
    "pickled": lambda y: y.astype(object),
    "records": lambda y: y.astype([("label", "i4")]),
}


@pytest.mark.parametrize("phrase", BAD_LABELS)
def test_bad_labels(phrase):
    _, y = save_problem()
    save_labels(BAD_LABELS[phrase](y))
    assert_refused(DATA, "y.npy", phrase)


def test_labels_that_do_not_suit_a_forced_task():
    _, y = save_problem()
    assert_refused(f"{DATA} --task multilabel", "y.npy", "a column for each label")
    for row_4 in [[0, 0, 0], [1, 1, 0], [0.5, 0.4, 0], [2, -1, 0]]:
        save_labels(np.where(AT_ROW_4[:, None], row_4, np.eye(3)[y]))
        assert_refused(f"{DATA} --task multiclass", "y.npy", "row 4 is neither one-hot")
    assert_refused(f"{DATA} --task binary", "3 classes")


def test_missing_and_unreadable_labels():
    save_problem()
    Path("cut.npy").write_bytes(Path("y.npy").read_bytes()[:-3])
    assert_refused("--data x.npz", "--labels")
    np.savez("dense.npz", y=np.load("y.npy"), z=[1])
    assert_refused("--data x.npz --labels dense.npz", "dense.npz", "save_npz")
    assert_refused("--data x.npz --labels cut.npy", "cut.npy", "cut short")
    assert_refused(f"{DATA} --task binary", "3 classes")


SHARES = np.random.default_rng(0).uniform(size=(60, 3))
TASKS = {
    "ratings": (1 + np.arange(60) % 5, "multiclass", 5, ["1 to 5", "--task regression"]),
    "half stars": (np.arange(60) % 10 / 2, "regression", 1, ["--task multiclass"]),
    "shares": (SHARES[:, 0], "regression", 1, ["--task binary"]),
    "soft": (np.float16(SHARES / SHARES.sum(1, keepdims=True)), "multiclass", 3, ["sums to 1"]),
    "tags": (SHARES > 0.5, "multilabel", 3, ["not one-hot"]),
    "sparse tags": (scipy.sparse.coo_array(SHARES > 0.5), "multilabel", 3, []),
    "amounts": (SHARES - 0.5, "regression", 3, []),
}


@pytest.mark.parametrize("case", TASKS)
def test_the_task_is_inferred_and_stated(case):
    labels, task, outputs, phrases = TASKS[case]
    save_problem()
    save_labels(labels)
    said = run(f"{DATA} {QUICK} --model m").stderr
    for phrase in [f"Task: {task}", *phrases]:
        assert phrase in said
    assert predict().shape == (60, outputs)


def test_whole_numbers_that_seldom_repeat_are_amounts():
    save_problem(rows=1200)
    save_labels(7 * np.arange(1200))
    assert train("--hidden none --epochs 0")["task"] == "regression"


def test_every_spelling_of_the_same_rows_trains_the_same_weights():
    save_problem()
    for rows, task in [(SHARES > 0.5, "multilabel"), (np.floor(4 * SHARES) - 1, "regression")]:
        expected = weights_for(rows)
        assert weights_for(np.asfortranarray(rows, ">f4")) == expected
        assert weights_for(scipy.sparse.csr_array(rows), f"--task {task}") == expected


def test_soft_labels_have_the_loss_of_their_probabilities():
    save_problem()
    soft = SHARES / SHARES.sum(1, keepdims=True)
    share = SHARES[:, :1]
    for labels, flags, loss in [
        (soft, "", lambda p: -soft * np.log(p)),
        (share, "--task binary", lambda p: -np.log(p**share * (1 - p) ** (1 - share))),
        (SHARES, "--task multilabel", lambda p: -np.log(p**SHARES * (1 - p) ** (1 - SHARES))),
    ]:
        weights_for(labels, flags)
        expected = loss(predict()).sum(axis=1).mean()
        assert report(f"evaluate --model m {DATA}")["loss"] == pytest.approx(expected, rel=1e-5)


def test_evaluate_reads_labels_as_the_models_task_needs_them():
    _, y = save_problem()
    train(f"{QUICK} --task regression")
    expected = np.mean((predict()[:, 0] - y) ** 2)
    assert report(f"evaluate --model m {DATA}")["loss"] == pytest.approx(expected, rel=1e-5)
    save_labels(SHARES)
    assert_refused(f"evaluate --model m {DATA}", "y.npy", "3 columns", "1 output")


def test_the_output_bias_starts_at_the_labels_priors_or_means():
    save_problem()
    tags = np.where([True, True, False], SHARES < [0.2, 0.7, 0], False)
    counts = tags.sum(axis=0) + 0.5
    weights = 1 + np.arange(60) % 3
    np.save("w.npy", weights)
    for labels, flags, expected in [
        (tags, "", scipy.special.logit(counts / 61)),
        (tags, "--loss multinomial", np.log(counts / counts.sum())),
        (SHARES, "--sample-weights w.npy", np.average(SHARES, axis=0, weights=weights)),
    ]:
        bias = weights_for(labels, f"--epochs 0 --validation-split 0 {flags}")["layers.1.bias"]
        assert bias == pytest.approx(expected, rel=1e-6)


def test_labels_that_no_row_has_do_not_swell_the_priors():
    save_problem()
    scipy.sparse.save_npz("y.npz", scipy.sparse.eye(60, 5000) + scipy.sparse.eye(60, 5000, 1))
    run("--data x.npz --labels y.npz --model m --hidden 4 --epochs 0")
    assert 2 < scipy.special.expit(load_file("m")["layers.1.bias"]).sum() < 2.3


STILL = "--hidden 4 --epochs 1 --lr 0 --dropout 0 --split tail --validation-split 0.25"


def test_sample_weights_follow_their_rows_into_losses_but_not_metrics():
    _, y = save_problem()
    weights = np.arange(60) % 7
    np.save("w.npy", weights[:, None])
    [epoch] = train(f"{STILL} --sample-weights w.npy --batch-size 16")["epochs"]
    probabilities = predict()
    losses = weights * -np.log(probabilities[np.arange(60), y])
    assert epoch["loss"] == pytest.approx(losses[:45].mean(), rel=1e-5)
    assert epoch["val_loss"] == pytest.approx(losses[45:].mean(), rel=1e-5)
    scores = report(f"evaluate --model m {DATA} --sample-weights w.npy")
    assert scores["loss"] == pytest.approx(losses.mean(), rel=1e-5)
    assert scores["accuracy"] == pytest.approx(np.mean(probabilities.argmax(axis=1) == y))

    files = "--validation-split 0 --validation-data x.npz --validation-labels y.npy"
    [epoch] = train(f"{QUICK} --lr 0 --sample-weights w.npy {files}")["epochs"]
    assert epoch["val_loss"] == pytest.approx(report(f"evaluate --model m {DATA}")["loss"])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("listed", [False, True])
def test_class_weights_are_scikit_learns_in_training_and_validation(classes, listed):
    _, y = save_problem(classes=classes)
    save_labels(2 * y - 1)
    flag, weights = ("-1=0.5,1.0=4", {0: 0.5, 1: 4}) if listed else ("balanced", "balanced")
    [epoch] = train(f"{STILL} --class-weights {flag}")["epochs"]
    p = predict()
    losses = -np.log((np.c_[1 - p, p] if classes == 2 else p)[np.arange(60), y])
    of_class = dict(zip(y[:45], compute_sample_weight(weights, y[:45]), strict=True))
    weighted = np.array([of_class[each] for each in y]) * losses
    assert epoch["loss"] == pytest.approx(weighted[:45].mean(), rel=1e-5)
    assert epoch["val_loss"] == pytest.approx(weighted[45:].mean(), rel=1e-5)
    [epoch] = train(f"{STILL} --class-weights {flag} --no-weigh-validation")["epochs"]
    assert epoch["val_loss"] == pytest.approx(losses[45:].mean(), rel=1e-5)


def test_bad_weights():
    save_problem()
    for weights, phrase in [
        (np.ones(59), "59 weights"),
        (np.ones((60, 2)), "shape is (60, 2)"),
        (np.where(AT_ROW_4, -1, 1), "row 4 is -1"),
        (np.where(AT_ROW_4, np.nan, 1), "row 4 is nan"),
        (np.zeros(60), "every weight is 0"),
    ]:
        np.save("w.npy", weights)
        assert_refused(f"{DATA} --sample-weights w.npy", "w.npy", phrase)
    np.save("w.npy", np.ones(60))
    assert_refused(f"{DATA} --sample-weights w.npy --class-weights balanced", "both")
    assert_refused(f"{DATA} --class-weights 7=2", "class 7")
    assert_refused(f"{DATA} --class-weights balanced --task regression", "--sample-weights")


def test_normalized_rows_train_and_score_as_rows_of_length_1_do():
    x, _ = save_problem(density=0.05)
    assert 0 in x.getnnz(axis=1)
    train(f"{QUICK} --normalize-rows")
    expected = predict()
    scipy.sparse.save_npz("x.npz", normalize(x))
    train(QUICK)
    np.testing.assert_allclose(predict(), expected, atol=1e-6)


def test_text_predictions_and_logits_of_each_task():
    _, y = save_problem()
    for labels, flags, header, link in [
        (y > 0, "--logits", "class,logit(1)", scipy.special.expit),
        (y, "--logits", "class,logit(0),logit(1),logit(2)", lambda z: scipy.special.softmax(z, 1)),
        (SHARES > 0.5, "", "p(0),p(1),p(2)", np.asarray),
        (SHARES, "", "value(0),value(1),value(2)", np.asarray),
        (y / 2, "", "value", np.asarray),
    ]:
        weights_for(labels)
        lines = run(f"predict --model m --data x.npz {flags}").stdout.splitlines()
        assert lines[0] == header
        table, expected = np.loadtxt(lines[1:], delimiter=",", ndmin=2), predict()
        np.testing.assert_allclose(link(table[:, -expected.shape[1] :]), expected, atol=1e-6)
        if flags:
            odds = np.c_[1 - expected, expected] if expected.shape[1] == 1 else expected
            assert np.array_equal(table[:, 0], odds.argmax(axis=1))
