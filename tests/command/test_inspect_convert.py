import bz2
import gzip
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from safetensors.numpy import load_file, save_file
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from harness import DATA, assert_refused, report, run, save_problem, train


def balance(facts):
    return {entry["name"]: entry["rows"] for entry in facts["labels"]["balance"]}


def test_inspect_describes_data_as_numpy_does():
    x, y = save_problem(rows=61, density=0.05)
    lengths = x.getnnz(axis=1)
    facts = report("inspect x.npz --labels y.npy")
    assert (facts["rows"], facts["columns"], facts["nonzeros"]) == (*x.shape, x.nnz)
    assert facts["sum"] == pytest.approx(x.data.sum(dtype="f8"), rel=1e-12)
    assert (facts["min"], facts["max"]) == (x.data.min(), x.data.max())
    assert facts["density"] == pytest.approx(x.nnz / (61 * 40))
    assert facts["empty_rows"] == np.sum(lengths == 0) > 0
    assert facts["row_lengths"] == {"min": 0, "median": np.median(lengths), "max": lengths.max()}
    counts = {str(label): count for label, count in enumerate(np.bincount(y))}
    assert balance(facts) == counts
    assert report("inspect x.npz")["labels"] is None
    text = run("inspect x.npz --labels y.npy").stdout
    for phrase in ["61 rows, 40 columns", f"2: {counts['2']} rows", "MB to train"]:
        assert phrase in text

    np.savetxt("y.txt", y, "%d")
    np.save("names.npy", y.astype(str))
    scipy.sparse.save_npz("one_hot.npz", scipy.sparse.csr_array(np.eye(3)[y]))
    for labels, total in [
        ("y.npy", y.sum()),
        ("y.txt", y.sum()),
        ("names.npy", None),
        ("one_hot.npz", 61),
    ]:
        facts = report(f"inspect {labels}")
        assert (facts["rows"], facts["sum"], balance(facts)) == (61, total, counts)


def test_inspect_takes_the_flags_for_reading():
    Path("x.svm").write_text("0,2 1:1 5:2\n2 3:4\n")
    assert report("inspect x.svm --index-base 0")["columns"] == 6
    facts = report("inspect x.svm")
    assert (facts["columns"], facts["index_base"], balance(facts)) == (5, 1, {"0": 1, "2": 2})
    facts = report("inspect x.svm --hash-features 1")
    assert (facts["columns"], facts["nonzeros"], facts["sum"]) == (1, 2, 7)
    assert_refused("inspect x.svm --index-base 2", "--index-base")
    assert_refused(f"inspect x.svm --hash-features {2**31}", "--hash-features")
    assert_refused("inspect absent", "absent", "No such file")


def test_inspect_gives_the_memory_that_train_asks_for():
    x, _ = save_problem()
    x.resize(60, 2**29)
    scipy.sparse.save_npz("x.npz", x)
    asked = re.search(r"needs ([\d.]+) TB", run(DATA, 2).stderr)[1]
    assert f"{report('inspect x.npz --labels y.npy')['training_bytes'] / 1e12:.1f}" == asked


def test_inspect_describes_models_checkpoints_and_bare_weights():
    save_problem()
    steps = train("--hidden 5,4 --epochs 2 --hash-features 30 --checkpoint c")["steps"]
    tensors = load_file("m")
    save_file(tensors, "bare")
    for file, kind in [("m", "model"), ("bare", "bare weights"), ("c", "checkpoint")]:
        facts = report(f"inspect {file}")
        assert [facts[key] for key in ["format", "features", "hidden", "outputs"]] == [
            kind,
            30,
            [5, 4],
            3,
        ]
        assert facts["parameters"] == sum(tensor.size for tensor in tensors.values())
        assert kind in run(f"inspect {file}").stdout
    assert (facts["steps"], facts["finished"], facts["hash_features"]) == (steps, True, 30)
    assert facts["classes"] == ["0", "1", "2"]
    Path("cut").write_bytes(Path("m").read_bytes()[:-8])
    assert_refused("inspect cut", "cut:")


def read_triplets(file, delimiter):
    rows, columns, values = np.loadtxt(file, delimiter=delimiter, skiprows=1).T
    return scipy.sparse.coo_array((values, (rows.astype(int), columns.astype(int))))


READERS = {
    "npz": scipy.sparse.load_npz,
    "npy": lambda file: scipy.sparse.csr_array(np.load(file)),
    "mtx": lambda path: scipy.io.mmread(path, spmatrix=False),
    "svm": lambda file: load_svmlight_file(file, zero_based=False)[0],
    "csv": lambda file: read_triplets(file, ","),
    "tsv": lambda file: read_triplets(file, "\t"),
}


@pytest.mark.parametrize("ending", [*READERS, "mtx.gz", "svm.bz2", "csv.gz"])
def test_convert_writes_what_other_programs_and_itself_read_back(ending):
    x, _ = save_problem(density=0.03)
    x.resize(60, 43)
    scipy.sparse.save_npz("x.npz", x)
    assert report(f"convert x.npz out.{ending}")["nonzeros"] == x.nnz
    opener = {"gz": gzip.open, "bz2": bz2.open}.get(ending[4:], open)
    with opener(f"out.{ending}", "rb") as file:
        assert np.array_equal(READERS[ending[:3]](file).toarray().astype("f4"), x.toarray())
    run(f"convert out.{ending} back.npz")
    assert np.array_equal(scipy.sparse.load_npz("back.npz").toarray(), x.toarray())


def test_convert_moves_labels_into_and_out_of_libsvm():
    x, y = save_problem()
    assert "label 0" in run("convert x.npz x.svm").stderr
    for labels in [
        y - 1,
        y / 4,
        np.array([1, 5, 2**64 - 1], "u8")[y],
        np.array(["a", "é", "猫"])[y],
    ]:
        np.save("y.npy", labels)
        assert report("convert x.npz x.svm --labels y.npy")["notes"] == []
        assert report("convert x.svm out.npz --labels-output out.npy")["notes"] == []
        assert np.load("out.npy").tolist() == labels.tolist()
    assert "drops the labels" in run("convert x.svm out.npz").stderr
    run("convert y.npy y.csv")
    assert Path("y.csv").read_text().split() == ["label", *labels]

    tags = x[:, :4] > 0
    dump_svmlight_file(x, tags * 1, "tags.svm", multilabel=True)
    run("convert tags.svm out.mtx --labels-output tags.npz")
    assert np.array_equal(scipy.sparse.load_npz("tags.npz").toarray(), tags.toarray())
    assert "from 1" in run("convert tags.svm out.svm").stderr


def test_convert_keeps_ids_or_says_that_it_drops_them():
    Path("r.csv").write_text('user,item,rating\nbob,"a,b",2\nann,c,3\n')
    assert "drops" not in str(report("convert r.csv r.tsv")["notes"])
    assert Path("r.tsv").read_text().splitlines()[1:] == ["ann\tc\t3", 'bob\t"a,b"\t2']
    assert "drops the ids" in run("convert r.csv r.npy").stderr
    assert np.load("r.npy").tolist() == [[0, 3], [2, 0]]


def test_convert_refuses_before_anything_is_lost():
    x, _ = save_problem()
    Path("link.npz").symlink_to("x.npz")
    Path("out.svm").write_text("kept")
    np.save("amounts.npy", x[:, :3].toarray())
    for flags, phrase in [
        ("x.npz", "destroy an input"),
        ("link.npz", "destroy an input"),
        ("out.svm --labels y.npy --labels-output y.npy", "destroy an input"),
        ("out.npy --labels y.npy --labels-output ./out.npy", "both"),
        ("out.parquet", "names no format"),
        ("out.npz.gz", "names no format"),
        ("absent/out.mtx", "No such file"),
        ("out.mtx --labels y.npy", "--labels-output"),
        ("out.mtx --labels-output out.npy", "no labels"),
        ("out.mtx --labels y.npy --labels-output out.npz", "one label a row"),
        ("out.svm --labels amounts.npy", "file of their own"),
    ]:
        assert_refused(f"convert x.npz {flags}", phrase)
