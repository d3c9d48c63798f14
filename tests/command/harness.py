"""Runs the command as a user would, on files that NumPy and SciPy wrote."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = str(Path(os.environ.get("SPARSETRAIN", ROOT / "build/release/sparsetrain")).resolve())
DATA = "--data x.npz --labels y.npy"
OLD_DEFAULTS = "--initializer he_normal --scale none --split random --no-weigh-validation"
slow = pytest.mark.skipif(
    not os.environ.get("SPARSETRAIN_SLOW_TESTS"), reason="SPARSETRAIN_SLOW_TESTS is not set"
)


def run(flags, status=0, timeout=300, **options):
    result = subprocess.run(
        [PROGRAM, *flags.split()], capture_output=True, text=True, timeout=timeout, **options
    )
    assert result.returncode in np.atleast_1d(status), result.stderr
    return result


def report(flags, **options):
    return json.loads(run(f"{flags} --json", **options).stdout)


def train(flags="", model="m"):
    return report(f"{DATA} --model {model} {flags}")


def untimed(fields):
    """Of an epoch or a validation."""
    return {name: value for name, value in fields.items() if not name.endswith("seconds")}


def other_warnings(result):
    """Short runs on made-up data are also warned of how little they have learnt."""
    quality = ("The model does ", "The fit was still improving")
    return [each for each in result.get("warnings", []) if not each.startswith(quality)]


def predict(flags="", data="x.npz", model="m"):
    run(f"predict --model {model} --data {data} --output p.npy {flags}")
    return np.load("p.npy")


def assert_refused(flags, *phrases, status=2, **options):
    """One line that has all the phrases, and no file made or changed."""
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    result = run(f"{flags} --quiet", status, **options)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1, result.stderr
    for phrase in phrases:
        assert phrase in result.stderr
    assert before == {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def run_offered_command(flags, more="--quiet --epochs 1"):
    """Pastes the command with which a refusal ends into a shell. Returns its flags."""
    offered = run(flags, 2).stderr.split("run: sparsetrain ")[1].strip()
    subprocess.run(f"{PROGRAM} {offered} {more}", shell=True, check=True)
    return offered


def assert_same_tensors(model, expected_model, tolerance):
    actual = load_file(model)
    for name, expected in load_file(expected_model).items():
        np.testing.assert_allclose(actual[name], expected, atol=tolerance, err_msg=name)


def save_problem(rows=60, features=40, classes=3, density=0.2, noise=0.1):
    """Writes x.npz and y.npy, with classes from a linear teacher."""
    random = np.random.default_rng(rows)
    x = scipy.sparse.random(rows, features, density, "csr", np.float32, random)
    scores = x @ random.normal(size=(features, classes))
    y = (scores + noise * random.normal(size=scores.shape)).argmax(axis=1)
    y[:classes] = np.arange(classes)
    scipy.sparse.save_npz("x.npz", x)
    np.save("y.npy", y)
    return x, y


def save_labels(labels):
    """Writes y.npy, which may hold a sparse matrix: the command goes by a file's contents."""
    with open("y.npy", "wb") as file:
        (scipy.sparse.save_npz if scipy.sparse.issparse(labels) else np.save)(file, labels)


def forward(x, model="m", activation=lambda z: np.maximum(z, 0), raw=False):
    """The model's probabilities, in float64, from the file as the safetensors package reads it."""
    tensors = load_file(model)
    values = x.astype(np.float64)
    for layer in range(sum(name.endswith(".bias") for name in tensors)):
        values = activation(values) if layer else values
        values = values @ tensors[f"layers.{layer}.weight"] + tensors[f"layers.{layer}.bias"]
    if raw:
        return values
    return scipy.special.expit(values) if values.shape[1] == 1 else scipy.special.softmax(values, 1)


def shared(name):
    path = Path(os.environ.get("SPARSETRAIN_SHARED", ROOT.parent / "shared"), name)
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path
