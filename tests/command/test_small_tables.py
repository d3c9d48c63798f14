"""A bf16 table and row-wise Adagrad, from training to the model file and back."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from harness import DATA, forward, predict, report, run, save_problem, train

BF16 = "--table-precision bf16"
TABLE = "layers.0.weight"
OPTIMIZERS = ["adam", "rowwise_adagrad"]


def probabilities(x, model="m"):
    save_file({name: each.astype(np.float32) for name, each in load_file(model).items()}, "wide")
    return forward(x, "wide")


@pytest.mark.parametrize("hidden", ["none", "7", "40,5"])
def test_the_file_keeps_16_bits_and_predicts_as_its_weights_say(hidden):
    x, _ = save_problem(features=41)
    train(f"--hidden {hidden} --epochs 3 {BF16}")
    types = {name: tensor.dtype for name, tensor in load_file("m").items()}
    assert types.pop(TABLE) == ml_dtypes.bfloat16
    assert set(types.values()) == {np.dtype(np.float32)}
    assert report("inspect m")["table_precision"] == "bf16"
    np.testing.assert_allclose(predict(), probabilities(x), atol=1e-6)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_neither_threads_nor_a_stop_change_a_bit(optimizer):
    """One thread looks ahead at this width, and more do not."""
    save_problem(400, features=3000, density=0.003)
    flags = f"--device cpu --hidden 12 --batch-size 8 --optimizer {optimizer} --lr 0.01 {BF16}"
    flags += " --validation-split 0"
    train(f"{flags} --epochs 4 --threads 1", "unbroken")
    train(f"{flags} --epochs 2 --threads 2 --checkpoint state")
    assert train(f"{flags} --epochs 4 --threads 2 --checkpoint state --resume")["resumed_steps"]
    assert Path("m").read_bytes() == Path("unbroken").read_bytes()
    run(f"{DATA} --init state --epochs 0 --model copy")
    np.testing.assert_array_equal(load_file("copy")[TABLE], load_file("m")[TABLE])


def test_a_model_changes_its_precision_only_when_asked():
    save_problem()
    train("--hidden 8 --epochs 1", "full")
    train(f"--init full --epochs 0 {BF16}", "half")
    nearest = load_file("full")[TABLE].astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(load_file("half")[TABLE], nearest)
    train("--init half --epochs 1")
    assert load_file("m")[TABLE].dtype == ml_dtypes.bfloat16
    train("--init half --epochs 0 --table-precision fp32")
    assert load_file("m")[TABLE].tobytes() == nearest.astype(np.float32).tobytes()
    save_file(load_file("half"), "bare")
    train("--init bare --epochs 0")
    np.testing.assert_array_equal(load_file("m")[TABLE], nearest)


def test_a_resumed_run_keeps_its_precision():
    save_problem()
    train(f"--hidden 8 --epochs 1 --checkpoint state {BF16}")
    refusal = run(f"{DATA} --hidden 8 --model m --checkpoint state --resume", 2).stderr
    assert "--table-precision bf16 (now fp32)" in refusal


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_retraining_takes_the_optimizer_on_to_new_features(optimizer):
    flags = f"--hidden 8 --epochs 2 --optimizer {optimizer} --lr 0.01"
    save_problem(200, features=300, density=0.01)
    train(f"{flags} {BF16} --checkpoint day")
    save_problem(201, features=310, density=0.01)
    assert "goes on from step" in run(f"{DATA} {flags} --init day --model m").stderr
    table = load_file("m")[TABLE]
    assert (table.shape, table.dtype) == ((310, 8), ml_dtypes.bfloat16)
