"""Mistakes in rows and labels give the right result, or a message with the cause and the remedy."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from harness import (
    DATA,
    assert_refused,
    forward,
    other_warnings,
    predict,
    report,
    run,
    save_problem,
    train,
)

QUICK = "--hidden 4 --epochs 1"


def test_a_class_seen_only_in_validation():
    _, y = save_problem()
    y[-1] = 7
    np.save("new.npy", y)
    files = "--validation-data x.npz --validation-labels new.npy"
    assert_refused(f"{DATA} {files}", "new.npy", "row 59 has class 7", "train with rows of that")
    assert not other_warnings(train(f"{QUICK} --split tail"))
    np.save("y.npy", y)
    [warning] = other_warnings(train(f"{QUICK} --split tail"))
    assert "Class 7 occurs only among the rows held out" in warning
    assert predict().shape == (60, 4)


def test_rows_sorted_by_class():
    _, y = save_problem()
    np.save("y.npy", np.sort(y)[::-1])
    said = run(f"{DATA} {QUICK} --split tail --validation-split 0.1").stderr
    assert "sorted by class" in said
    assert "--split random" in said
    assert not other_warnings(train(f"{QUICK} --validation-split 0.1"))


def test_a_row_with_no_label():
    Path("x.svm").write_text("0 1:1\n1 2:1\n 1:1 3:1\n2 3:1\n")
    assert_refused("--data x.svm", "x.svm", "line 3 has no label", "--task multilabel")
    assert report("inspect x.svm")["labels"]["unlabelled_rows"] == 1
    run(f"--data x.svm {QUICK} --task multilabel --model m")
    p = predict(data="x.svm")
    expected = -np.log(np.where(np.eye(4)[[0, 1, 3, 2], :3], p, 1 - p)).sum(axis=1).mean()
    assert report("evaluate --model m --data x.svm")["loss"] == pytest.approx(expected, rel=1e-5)

    Path("unknown.svm").write_text(Path("x.svm").read_text().replace("0 1", "-1 1"))
    assert np.array_equal(predict(data="unknown.svm"), p)
    assert_refused("--data x.svm --labels unknown.svm --task multilabel", "unknown.svm")

    np.save("y.npy", ["a", "b", "a", "b"])
    run(f"--data x.svm --labels y.npy {QUICK} --model m")
    Path("none.svm").write_text("1:1\n2:1\n1:1 3:1\n3:1\n")
    assert np.array_equal(predict(data="none.svm"), predict(data="x.svm"))
    assert_refused("evaluate --model m --data x.svm", "line 3 has no label")
    np.save("y.npy", ["a", "b", "", "b"])
    assert_refused("--data x.svm --labels y.npy", "y.npy", "row 2 has no label")
    Path("x.csv").write_text("user,item,value\nann,a,1\nbob,b,1\ncy,a,2\n")
    Path("y.csv").write_text("id,label\ncy,yes\nann,no\n")
    assert_refused("--data x.csv --labels y.csv", "y.csv", "row bob has no label")


def test_empty_rows_and_explicit_zeros():
    Path("x.svm").write_text("0 1:1 2:0\n1\n1 3:2 4:0\n0 2:0\n")
    facts = report("inspect x.svm")
    assert [facts[key] for key in ["rows", "columns", "nonzeros", "empty_rows"]] == [4, 4, 2, 2]
    run(f"--data x.svm {QUICK} --model m")
    x = np.diag([1, 0, 2, 0])
    np.testing.assert_allclose(predict(data="x.svm"), forward(x), atol=1e-6)


def test_values_that_are_not_finite():
    x, _ = save_problem()
    for value in [np.nan, np.inf]:
        dense = x.toarray()
        dense[4, 7] = value
        np.save("x.npy", dense)
        assert_refused("--data x.npy --labels y.npy", "x.npy", "row 4, column 7")
        Path("x.svm").write_text(f"0 1:1\n1 1:{value}\n")
        assert_refused("--data x.svm", "x.svm", "line 2")


def test_row_counts_that_disagree_and_transposed_matrices():
    x, y = save_problem()
    np.savetxt("y.txt", y[:-2], "%d")
    assert_refused("--data x.npz --labels y.txt", "58 labels", "60 rows")
    np.save("turned.npy", x.toarray().T)
    assert_refused("--data turned.npy --labels y.npy", "transposed", "x.T")
    np.save("turned.npy", np.eye(3)[y].T)
    assert_refused("--data x.npz --labels turned.npy", "transposed", "y.T")


def test_swapped_data_and_labels():
    x, y = save_problem()
    np.save("x.npy", x.toarray())
    np.save("one_hot.npy", np.eye(3)[y])
    np.save("names.npy", np.array(["a", "b", "c"])[y])
    np.savetxt("y.txt", y, "%d")
    for labels in ["y.npy", "one_hot.npy", "names.npy", "y.txt"]:
        for data in ["x.npz", "x.npy"]:
            assert_refused(f"--data {labels} --labels {data}", labels, "swapped")
    scipy.sparse.save_npz("tags.npz", x[:, :5] > 0)
    assert "swapped" in run(f"--data tags.npz --labels x.npz {QUICK}").stderr
    # One feature is no mistake where the labels are classes.
    np.save("x.npy", x.sum(axis=1))
    for labels in ["y.npy", "one_hot.npy"]:
        assert "swapped" not in run(f"--data x.npy --labels {labels} {QUICK}").stderr
