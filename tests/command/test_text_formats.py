"""Text that scikit-learn, SciPy, NumPy and the csv module wrote loads as they read it back.

tests/io has the odd layouts and the messages.
"""

import bz2
import csv
import gzip
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from harness import run


@pytest.fixture
def x():
    """With empty rows, and values of many magnitudes."""
    random = np.random.default_rng(0)
    dense = random.normal(size=(12, 12)) * 10.0 ** random.integers(-20, 20, (12, 12))
    dense[random.random(dense.shape) < 0.6] = 0
    dense[[3, 11]] = 0
    dense[0, [0, -1]] = 1
    return dense


def assert_loads(name, features, labels=None, flags=""):
    flags += " --labels-output labels.npy" if labels is not None else ""
    run(f"convert {name} out.npy {flags}")
    features = features.toarray() if scipy.sparse.issparse(features) else features
    np.testing.assert_array_equal(np.load("out.npy"), features.astype(np.float32), strict=True)
    if labels is not None:
        np.testing.assert_array_equal(np.load("labels.npy"), labels)


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("extras", [{}, {"comment": "a\nb", "query_id": np.arange(12) + 2**62}])
def test_svmlight(x, zero_based, extras):
    y = np.random.default_rng(1).normal(size=12) if extras else np.arange(12) % 3 - 1
    dump_svmlight_file(x, y, "x", zero_based=zero_based, **extras)
    assert_loads("x", *load_svmlight_file("x"))


@pytest.mark.parametrize("header", ["", "12 12 4\n"])
def test_multilabel_svmlight_keeps_the_empty_rows_that_scikit_learn_drops(x, header):
    y = np.random.default_rng(1).integers(0, 2, (12, 4))
    y[0], y[[2, 3, 11]] = 1, 0
    dump_svmlight_file(x, y, "x", multilabel=True)
    Path("x").write_text(header + Path("x").read_text())
    assert_loads("x", x, y)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_matrix_market(x, layout, symmetry):
    x = {"general": x[:, :7], "symmetric": x + x.T, "skew-symmetric": x - x.T}[symmetry]
    fields = {"real": x, "integer": np.sign(x).astype(int) * 7}
    if layout is not np.asarray and symmetry != "skew-symmetric":
        fields["pattern"] = x
    for field, values in fields.items():
        scipy.io.mmwrite("x.mtx", layout(values), "a comment", field, symmetry=symmetry)
        assert_loads("x.mtx", scipy.io.mmread("x.mtx", spmatrix=False))


@pytest.mark.parametrize(
    ("encoding", "dialect"),
    [
        ("utf-8", {}),
        ("utf-8-sig", {"delimiter": ";", "quoting": csv.QUOTE_ALL}),
        ("utf-16", {"delimiter": "\t"}),
    ],
)
def test_triplets_come_back_with_their_ids(encoding, dialect):
    rows = [["Zoë", 'a "b"', "2.5"], ["line\nbreak", "007", "1"], ["x,y;z", "7", "-3"]]
    with open("x.csv", "w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([["user", "item", "stars"], *rows[::-1]])
    run("convert x.csv out.csv")
    with open("out.csv", newline="", encoding="utf-8") as file:
        assert [row for row in csv.reader(file) if row[2] != "0"][1:] == rows


@pytest.mark.parametrize("options", [{}, {"delimiter": ",", "header": "targets", "fmt": "%.17g"}])
@pytest.mark.parametrize("shape", [(12,), (12, 2), (12, 3)])
def test_labels_of_savetxt(x, shape, options):
    y = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    np.save("x.npy", x)
    np.savetxt("y.txt", y, **options)
    assert_loads("x.npy", x, y, "--labels y.txt")


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
def test_text_of_many_blocks(pack):
    random = np.random.default_rng(2)
    x = scipy.sparse.random(800, 200, 0.2, "csr", np.float32, random)
    dump_svmlight_file(x, np.arange(800), "plain")
    Path("x").write_bytes(pack(Path("plain").read_bytes()))
    assert_loads("x", x, np.arange(800))
