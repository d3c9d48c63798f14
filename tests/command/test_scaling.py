"""Features and targets of any scale train well, and the model keeps the user's units."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from safetensors.numpy import load_file
from sklearn.metrics import r2_score, roc_auc_score

from harness import DATA, forward, other_warnings, predict, report, run, save_problem, train


def save(x, y):
    x = scipy.sparse.csr_matrix(x, dtype=np.float32)
    scipy.sparse.save_npz("x.npz", x)
    np.save("y.npy", y)
    return x


def two_kinds_and_noise(rows=2000):
    random = np.random.default_rng(0)
    y = random.integers(2, size=rows)
    return np.c_[y == 0, y == 1, random.random(rows)], y


@pytest.mark.parametrize(
    "scales", [(1, 1, 2e5), (1e-3, 1e-3, 1), (1e-9, 1e-9, 1e-9), (1e12, 1e6, 1e9), (1, 1, -1e20)]
)
@pytest.mark.parametrize("flags", ["", "--hidden none", "--memory-limit 96K --replicas 3"])
def test_columns_of_any_scale_are_learnt(scales, flags):
    dense, y = two_kinds_and_noise()
    x = save(dense * scales, y)
    assert "near unit scale" in str(train(f"--epochs 4 {flags}")["notes"])
    p = predict()
    assert roc_auc_score(y, p) == 1
    np.testing.assert_allclose(p, forward(x), atol=1e-5)


@pytest.mark.parametrize(
    "low, high", [(100_250, 300_250), (0.001, 0.003), (-4e12, 1e12), (5000.5, 5002)]
)
def test_targets_of_any_scale_are_learnt(low, high):
    dense, kinds = two_kinds_and_noise()
    y = np.where(kinds, high, low) + (high - low) * (dense[:, 2] - 0.5) / 400
    x = save(dense[:, :2], y)
    result = train()
    assert result["task"] == "regression"
    np.testing.assert_allclose(predict()[:, 0], y, atol=(high - low) / 100)
    np.testing.assert_allclose(predict(), forward(x, raw=True), rtol=1e-5)
    best = result["epochs"][result["best_epoch"] - 1]
    assert best["val_loss"] == pytest.approx(best["val_rmse"] ** 2)
    assert result["baseline"]["val_rmse"] == pytest.approx((high - low) / 2, rel=0.03)


def test_targets_of_unlike_scales_each_get_their_own():
    random = np.random.default_rng(1)
    dense = random.normal(size=(1500, 3))
    y = dense * [1e5, 1, 1e-4] + [3e5, 0, 0]
    x = save(dense, y)
    train()
    p = predict()
    assert r2_score(y, p, multioutput="raw_values").min() > 0.98
    np.testing.assert_allclose(p / y.std(0), forward(x, raw=True) / y.std(0), atol=1e-5)
    scores = report(f"evaluate --model m {DATA} --metrics rmse,mae,r2")
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((p - y) ** 2)), rel=1e-4)
    assert scores["mae"] == pytest.approx(np.mean(abs(p - y)), rel=1e-4)
    assert scores["r2"] == pytest.approx(r2_score(y, p), rel=1e-4)


@pytest.mark.parametrize("factor", [1, 0.05, 5])
def test_well_scaled_data_is_left_alone(factor):
    x, _ = save_problem(300)
    save(x * factor, x @ np.linspace(-1, 1, 40))
    train("--epochs 2")
    train("--epochs 2 --scale none", "plain")
    assert Path("m").read_bytes() == Path("plain").read_bytes()


def test_units_hold_through_resuming_and_retraining_and_new_features_get_theirs():
    dense, y = two_kinds_and_noise()
    save(dense * [1, 1, 1e5], 1e4 * y + dense[:, 2])
    train("--epochs 4", "whole")
    train("--epochs 2 --resume")
    train("--epochs 4 --resume")
    assert Path("m").read_bytes() == Path("whole").read_bytes()
    for start in "whole", "m.checkpoint":
        train(f"--init {start} --epochs 0", "copy")
        np.testing.assert_allclose(predict(model="copy"), predict(), rtol=1e-5, atol=0.01)
    train("--init whole --epochs 0", "copy")
    np.testing.assert_equal(load_file("copy"), load_file("whole"))

    new = np.random.default_rng(2).random(len(y))
    save(np.c_[dense, new] * [1, 1, 1e5, 1e7], 1e4 * (y + new))
    train("--init whole")
    assert r2_score(1e4 * (y + new), predict()) > 0.98


def test_an_outlier_that_hides_its_column_is_named():
    dense, y = two_kinds_and_noise()
    dense[5, 2] = 1e12
    save(dense, y)
    [warning] = other_warnings(train("--epochs 2"))
    assert "index 2" in warning


def test_without_scaling_the_warning_names_it():
    dense, y = two_kinds_and_noise()
    save(dense * [1, 1, 2e5], y)
    said = run(f"{DATA} --model m --scale none --lr 0.001 --quiet").stderr
    assert "no better than a constant" in said
    assert "--scale none" in said
