import csv
import json
import resource
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors.numpy import save_file

from harness import DATA, assert_refused, predict, report, run, save_labels, save_problem, train

QUICK = "--hidden 16 --epochs 2 --lr 0.01"


def save_histories(users=61, items=150):
    """Each user has items of one taste in five. User 0 has none, and user 1 all but two."""
    likes = np.arange(users)[:, None] % 5 == np.arange(items) % 5
    history = likes & (np.random.default_rng(0).uniform(size=likes.shape) < 0.4)
    history[0], history[1] = False, np.arange(items) >= 2
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_array(history))
    save_labels(scipy.sparse.csr_array(history))
    return history, likes & ~history


def best(scores, k, seen=False):
    scores = np.where(seen, -np.inf, scores)
    items = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return np.where(np.take_along_axis(scores, items, 1) > -np.inf, items, -1)


def listed(flags):
    header, *rows = csv.reader(run(f"predict --model m --data x.npz {flags}").stdout.splitlines())
    return header, np.array(rows)


@pytest.mark.parametrize("loss", ["sigmoid", "multinomial", "multinomial --sampled-softmax 20"])
def test_top_k_is_the_head_of_numpys_sort(loss):
    history, _ = save_histories()
    train(f"{QUICK} --loss {loss}")
    logits, probabilities = predict("--logits"), predict()
    assert predict("--top-k 7 --include-seen").dtype == np.int64
    assert np.array_equal(np.load("p.npy"), best(logits, 7))
    expected = best(logits, 7, history)
    assert np.array_equal(predict("--top-k 7 --replicas 3"), expected)
    assert list(expected[1, 2:]) == [-1] * 5

    for flag, scores in [("", probabilities), ("--logits", logits)]:
        header, table = listed(f"--top-k 7 --exclude-seen {flag}")
        assert header[:4] == ["item_1", "score_1", "item_2", "score_2"]
        filled = expected >= 0
        assert np.array_equal(table[:, ::2], np.where(filled, expected.astype(str), ""))
        assert np.array_equal(
            table[:, 1::2][filled].astype("f4"), np.take_along_axis(scores, expected, 1)[filled]
        )


def test_logits_rank_outputs_whose_probabilities_tie_and_then_the_lower_is_first():
    save_histories(items=5)
    bias = np.float32([30, 50, -1, 50, 40])
    save_file({"layers.0.weight": np.zeros((5, 5), "f4"), "layers.0.bias": bias}, "start")
    train("--init start --epochs 0 --validation-split 0")
    assert list(predict()[0, [0, 1, 3, 4]]) == [1] * 4
    assert list(predict("--top-k 1")[0]) == [1]
    assert list(predict("--top-k 6")[0]) == [1, 3, 4, 0, 2, -1]


def test_top_classes_have_the_users_names_in_text():
    _, y = save_problem()
    save_labels(10 * y + 5)
    train(QUICK)
    expected = best(predict(), 2)
    assert np.array_equal(predict("--top-k 2"), expected)
    header, table = listed("--top-k 2")
    assert header == ["class_1", "score_1", "class_2", "score_2"]
    assert np.array_equal(table[:, ::2].astype(int), 10 * expected + 5)


def test_evaluate_and_validation_exclude_seen_items_by_default():
    history, wanted = save_histories()
    scipy.sparse.save_npz("wanted.npz", scipy.sparse.csr_array(wanted))
    validation = "--validation-data x.npz --validation-labels wanted.npz --exclude-seen"
    [epoch] = train(f"{QUICK} --epochs 1 {validation}")["epochs"]
    logits, asked = predict("--logits"), wanted.any(axis=1)
    recalls = []
    for flag, seen in [("--include-seen", False), ("", history)]:
        hits = [
            np.isin(np.flatnonzero(row), items).mean()
            for row, items in zip(wanted[asked], best(logits, 20, seen)[asked], strict=True)
        ]
        scores = report(f"evaluate --model m --data x.npz --labels wanted.npz {flag} --replicas 4")
        assert scores["recall@20"] == pytest.approx(np.mean(hits))
        recalls.append(scores["recall@20"])
    assert epoch["val_recall@20"] == pytest.approx(recalls[1])
    assert recalls[0] < recalls[1]


def test_a_history_split_is_the_default_where_the_labels_are_the_data():
    save_histories(users=200)
    flags = "--hidden 16 --epochs 15 --lr 0.02 --loss multinomial --input-dropout 0.3"
    result = train(flags)
    assert result["training_rows"] == 200
    assert 150 < result["validation_rows"] < 200
    # Of about 140 unseen items, 20 are of a user's taste: chance recalls 0.14.
    assert max(epoch["val_recall@20"] for epoch in result["epochs"]) > 0.7
    report(f"--data x.npz --labels x.npz --model same {flags} --split history")
    assert Path("same").read_bytes() == Path("m").read_bytes()
    assert train(f"{QUICK} --split random")["training_rows"] == 180


def test_held_out_items_are_not_trained_on():
    # Each user has two items that no other has, so nothing but a leak could tell the hidden one.
    history = scipy.sparse.csr_array(np.repeat(np.eye(100), 2, axis=1))
    save_labels(history)
    flags = "--hidden none --lr 0.3 --epochs 20 --patience 20 --loss multinomial --metrics recall@3"
    for features in [history, 2 * history, history[:, ::2]]:
        scipy.sparse.save_npz("x.npz", features)
        result = train(f"{flags} --split history --validation-split 0.5")
        assert 20 < result["validation_rows"] < 80
        assert result["epochs"][-1]["loss"] < 0.5
        assert result["epochs"][-1]["val_recall@3"] < 0.2


def test_refusals():
    save_problem(classes=2)
    train(QUICK)
    score = "predict --model m --data x.npz"
    assert_refused(f"{score} --top-k 1", "--top-k", "only one")
    assert_refused(f"{score} --top-k 0", "--top-k")
    assert_refused(f"{score} --exclude-seen", "--top-k")
    _, y = save_problem(features=3, density=0.5)
    save_labels(y + 1)
    train(QUICK)
    assert_refused(f"{score} --top-k 1 --exclude-seen", "output 0 is class 1")
    save_labels(y)
    train(QUICK)
    assert_refused(f"evaluate --model m {DATA} --exclude-seen", "--metrics")
    assert_refused(f"{DATA} --exclude-seen", "--metrics")
    save_labels(np.eye(4)[y])
    train(QUICK)
    assert_refused(f"{score} --top-k 1 --exclude-seen", "3 features", "4 outputs")
    assert_refused(
        f"{DATA} --task multilabel --split history --validation-split 1e-6",
        "y.npy",
        "too few labels",
    )
    files = "--validation-data x.npz --validation-labels y.npy"
    assert_refused(f"{DATA} --task multilabel --split history {files}", "Give one")


@pytest.mark.unsanitized
def test_a_million_items_fit_in_a_fraction_of_their_dense_size():
    users, items = 600, 1_000_000  # 2.4 GB of float32
    rows = np.repeat(np.arange(users), 10)
    columns = 9999 * (rows % 5 + 5 * np.random.default_rng(0).integers(20, size=len(rows)))
    history = scipy.sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (users, items))
    scipy.sparse.save_npz("x.npz", history)

    def capped(flags):
        limit = (1 << 30, 1 << 30)
        cap = lambda: resource.setrlimit(resource.RLIMIT_AS, limit)  # noqa: E731
        return run(
            f"{flags} --data x.npz --model m --threads 2 --device cpu --json", preexec_fn=cap
        )

    flags = "--hidden 4 --epochs 1 --loss multinomial --sampled-softmax 500 --metrics recall@100"
    [epoch] = json.loads(capped(f"--labels x.npz {flags}").stdout)["epochs"]
    assert epoch["val_recall@100"] > 0.9
    capped("predict --top-k 10 --exclude-seen --output p.npy")
    top = np.load("p.npy")
    assert top.shape == (users, 10)
    assert np.isin(top, columns).all()
    assert not history[np.arange(users)[:, None], top].sum()
