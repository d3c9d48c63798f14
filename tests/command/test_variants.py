"""What a run beside Keras cannot judge: random choices, messages, calibration and refusals."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import scipy.stats
from safetensors.numpy import load_file

from harness import DATA, assert_refused, forward, predict, run, save_problem, train


def save(x, y):
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_array(x))
    np.save("y.npy", y)


def test_down_sampled_negatives_give_the_probabilities_of_the_whole_population():
    # Each group had 100 rows, and keeps a fifth of its negative ones.
    clicks = np.array([5, 20, 50])
    groups = np.repeat([0, 1, 2, 0, 1, 2], [*clicks, *(100 - clicks) // 5])
    save(np.eye(3)[groups], np.arange(len(groups)) < clicks.sum())
    scipy.sparse.save_npz("groups.npz", scipy.sparse.csr_array(np.eye(3)))
    flags = "--hidden none --validation-split 0 --epochs 150 --lr 0.2 --schedule cosine"

    train(f"{flags} --negative-rate 0.2")
    np.testing.assert_allclose(predict(data="groups.npz")[:, 0], clicks / 100, rtol=0.01)
    logits = predict("--logits", "groups.npz")[:, 0]
    np.testing.assert_allclose(logits, scipy.special.logit(clicks / 100), atol=0.01)
    train(flags)
    np.testing.assert_allclose(predict(data="groups.npz")[:, 0], [5 / 24, 20 / 36, 5 / 6], 0.01)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--l2 0.01", "--penalize scaled"),
        ("--l1 0.01", "--penalize scaled"),
        ("--optimizer nadam", "nadam"),
        ("--beta2 0.95", "--beta2"),
        ("--l2 0.01 --penalize touched", None),
        ("--optimizer adamw --clip-norm 1 --precision fp16", None),
        ("--optimizer sgd --momentum 0.9", None),
        ("--optimizer adagrad", None),
        ("--optimizer rmsprop", None),
    ],
)
def test_a_wide_first_layer_stays_sparse_or_the_run_says_why_not(flags, reason):
    save_problem(features=2000, density=0.003)
    messages = run(f"{DATA} --hidden 4 --epochs 1 --batch-size 8 {flags}").stderr
    (line,) = (line for line in messages.splitlines() if "of the features" in line)
    assert ("dense gradient" in line) == bool(reason)
    assert (reason or "touches") in line


@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16", "fp16"])
def test_any_type_of_input_gives_the_same_model_at_a_precision(precision):
    x, y = save_problem()
    flags = f"--device cpu --precision {precision}"
    results = set()
    for dtype in bool, np.int64, np.float32, np.float64:
        save((x > 0).astype(dtype), y)
        messages = run(f"{DATA} --model m --hidden 8 --epochs 2 {flags}").stderr
        assert ("no speed" in messages) == (precision != "fp32")
        results.add(Path("m").read_bytes())
    assert len(results) == 1
    error = np.abs(predict(flags) - forward(x > 0)).max()
    assert error < 1e-6 if precision == "fp32" else 1e-6 < error < 0.02


def one_step_on_a_row_of_ones(flags, features):
    """How far each tensor moves. What was dropped has no gradient."""
    save(np.ones((1, features)), [0.5])
    flags = f"--task regression --activation tanh --optimizer sgd --lr 0.1 {flags}"
    train(f"{flags} --epochs 0", "start")
    train(f"{flags} --epochs 1")
    start = load_file("start")
    return {name: tensor - start[name] for name, tensor in load_file("m").items()}


@pytest.mark.parametrize("rates", [(0.2, 0.6), (0.5, 0)])
def test_each_layer_drops_its_own_share(rates):
    moves = one_step_on_a_row_of_ones(f"--hidden 600,500 --dropout {rates[0]},{rates[1]}", 3)
    dropped = [np.mean(moves[f"layers.{layer}.bias"] == 0) for layer in (0, 1)]
    np.testing.assert_allclose(dropped, rates, atol=0.07)
    np.testing.assert_array_equal(np.equal(dropped, 0), np.equal(rates, 0))


@pytest.mark.parametrize("path", ["dense", "touched"])
def test_input_dropout_drops_its_share_and_scales_up_the_rest(path):
    moves = one_step_on_a_row_of_ones(
        f"--hidden none --initializer he --input-dropout 0.3 --first-layer {path}", 900
    )
    inputs = moves["layers.0.weight"][:, 0] / moves["layers.0.bias"]
    assert np.mean(inputs == 0) == pytest.approx(0.3, abs=0.06)
    np.testing.assert_allclose(inputs[inputs != 0], 1 / 0.7, rtol=1e-4)


def test_predictions_normalise_rows_as_training_did_and_drop_nothing():
    x, y = save_problem()
    x = x.toarray()
    x[0] = 0
    save(x, y)
    train("--hidden 9,7 --epochs 2 --normalize-rows --input-dropout 0.5 --dropout 0.2,0.4")
    expected = forward(x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30))
    save(x * np.geomspace(1e-3, 1e3, len(x))[:, None], y)
    np.testing.assert_allclose(predict(), expected, atol=1e-6)


def truncated_normal(variance):
    return scipy.stats.truncnorm(-2, 2, scale=np.sqrt(variance) / scipy.stats.truncnorm.std(-2, 2))


def uniform(variance):
    return scipy.stats.uniform(-np.sqrt(3 * variance), 2 * np.sqrt(3 * variance))


INITIALIZERS = {
    "he_normal": lambda inputs, _: truncated_normal(2 / inputs),
    "he_uniform": lambda inputs, _: uniform(2 / inputs),
    "glorot_normal": lambda inputs, outputs: truncated_normal(2 / (inputs + outputs)),
    "glorot_uniform": lambda inputs, outputs: uniform(2 / (inputs + outputs)),
    "normal": lambda *_: scipy.stats.norm(0, 0.05),
}


@pytest.mark.parametrize("name", INITIALIZERS)
def test_weights_start_with_the_named_distribution(name):
    save_problem(features=100)
    train(f"--hidden 300,70 --epochs 0 --initializer {name}")
    tensors = load_file("m")
    for layer in 0, 1:
        weights = tensors[f"layers.{layer}.weight"]
        distribution = INITIALIZERS[name](*weights.shape)
        assert scipy.stats.kstest(weights.ravel(), distribution.cdf).pvalue > 1e-3
        assert weights.std() == pytest.approx(distribution.std(), rel=0.02)
        assert not tensors[f"layers.{layer}.bias"].any()


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--momentum 0.9", "sgd or rmsprop"),
        ("--optimizer sgd --nesterov", "--momentum"),
        ("--optimizer adagrad --beta1 0.8", "no effect"),
        ("--optimizer nadam --first-layer touched", "closed form"),
        ("--l2 0.1 --first-layer touched", "--penalize scaled"),
        ("--l2 0.1 --penalize touched --first-layer dense", "does not go with"),
        ("--penalize touched", "--l1 or --l2"),
        ("--l1 -1", "0 or more"),
        ("--lr 1 --weight-decay 0.9", "half of each weight"),
        ("--decay-every 3", "--schedule step"),
        ("--schedule plateau --validation-split 0", "plateau"),
        ("--loss huber", "multiclass"),
        ("--huber-delta 2", "--loss huber"),
        ("--task regression --label-smoothing 0.1", "regression"),
        ("--negative-rate 0.5", "binary"),
        ("--sampled-softmax 2 --hidden none", "hidden layer"),
        ("--sampled-softmax 2 --label-smoothing 0.1", "Leave one out"),
        ("--hidden 4,4,4 --dropout 0.1,0.2", "2 rates for 3"),
        ("--input-dropout 1", "--input-dropout"),
    ],
)
def test_senseless_combinations_are_refused(flags, phrase):
    save_problem()
    assert_refused(f"{DATA} {flags}", phrase)
