"""--tune and --refit."""

import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors.numpy import load_file

from harness import DATA, PROGRAM, assert_refused, predict, report, save_problem, train

SMALL = "--hidden 16 --epochs 8 --threads 1"


@pytest.mark.parametrize("task, score", [("multiclass", "val_loss"), ("regression", "val_rmse")])
def test_the_best_trial_is_saved_and_its_flags_repeat_it(task, score):
    save_problem(300)
    flags = f"{SMALL} --task {task} --dropout 0.3 --input-dropout 0"
    result = train(f"{flags} --tune 1000")
    trials = result["trials"]
    best = min(trials, key=lambda trial: trial[score])
    assert best[score] < trials[0][score]
    assert result["chosen"] == best["flags"]
    assert len({trial["flags"] for trial in trials}) == len(trials) > 5
    assert not any(word in trial["flags"] for trial in trials for word in ("hidden", "dropout"))
    train(f"{flags} {best['flags']}", "again")
    assert Path("m").read_bytes() == Path("again").read_bytes()


def test_a_search_with_too_little_time_saves_what_it_has_and_says_so():
    save_problem(300)
    assert "ran out" in train(f"{SMALL} --tune 1e-6")["warnings"][0]
    assert predict().shape == (300, 3)


def test_a_signal_ends_the_search_with_its_best_trial():
    save_problem(3000)
    command = [PROGRAM, *f"{DATA} --model m --tune 1000 --epochs 5".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("trial 1 ") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert "stopped early" in said and "To repeat the best" in said
    assert predict().shape == (3000, 3)


def test_a_refit_trains_on_all_rows_for_as_long_as_validation_found_best():
    save_problem(280, noise=0.5)
    flags = "--hidden 16 --lr 0.05 --batch-size 100"
    result = train(f"{flags} --refit")
    assert 1 < result["refit_epochs"] == result["best_epoch"] < len(result["epochs"])
    train(f"{flags} --validation-split 0 --epochs {result['best_epoch']}", "again")
    np.testing.assert_equal(load_file("m"), load_file("again"))


def test_a_refit_follows_the_rates_that_validation_led_to():
    """With one batch an epoch, plain steps of a linear model can be followed by hand."""
    x, y = save_problem(100, classes=2, noise=0.5)
    flags = "--hidden none --optimizer sgd --lr 20 --schedule plateau --decay-factor 0.5"
    result = train(f"{flags} --decay-patience 1 --patience 5 --initializer he --refit")
    rates = [epoch["lr"] for epoch in result["epochs"][: result["best_epoch"]]]
    assert len(set(rates)) > 1
    train("--hidden none --initializer he --epochs 0", "start")
    weights, bias = (load_file("start")[f"layers.0.{name}"].ravel() for name in ("weight", "bias"))
    for rate in rates:
        deltas = (1 / (1 + np.exp(-(x @ weights + bias))) - y) / 100
        weights, bias = weights - rate * (x.T @ deltas), bias - rate * deltas.sum()
    np.testing.assert_allclose(load_file("m")["layers.0.weight"].ravel(), weights, atol=1e-3)


def test_a_search_ends_in_a_refit_that_knows_the_held_out_rows():
    Path("x.svm").write_text("".join(f"{i % 2} {1 + i % 2}:1 {i + 3}:1\n" for i in range(200)))
    result = report(f"--data x.svm --model m {SMALL} --tune 1000 --refit --report r.html")
    assert result["trials"] and result["refit_epochs"] > 0
    assert load_file("m")["layers.0.weight"].any(axis=1).all()


def test_what_cannot_be_tuned_or_refitted_is_refused():
    save_problem()
    for flags, phrase in [
        ("--tune 5 --validation-split 0", "--validation-split"),
        ("--refit --monitor loss", "--monitor"),
        ("--tune 5 --resume", "checkpoints"),
        ("--tune -1", "--tune must"),
        ("--refit --validation-data x.npz --validation-labels y.npy", "--split tail"),
    ]:
        assert_refused(f"{DATA} --model m {flags}", phrase)


def test_a_refit_that_diverges_leaves_the_validated_model():
    x, _ = save_problem(100)
    flags = "--hidden none --optimizer sgd --task regression --split tail --scale none --epochs 3"
    flags += " --no-shuffle"
    x.data[x.indptr[99] :] = 1e15
    scipy.sparse.save_npz("x.npz", x)
    assert "from before --refit" in train(f"{flags} --batch-size 10 --refit")["warnings"][-1]
    train(f"{flags} --batch-size 10", "plain")
    assert Path("m").read_bytes() == Path("plain").read_bytes()
