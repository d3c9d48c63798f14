"""Python and the command open each other's models."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
import scipy.sparse

from harness import assert_same_tensors, predict, run, save_labels, save_problem, train

st = pytest.importorskip("sparsetrain", reason="the Python package was not built")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("task", ["numbers", "names", "binary", "labels", "amounts"])
def test_both_write_the_same_model_and_predict_the_same(task):
    x, classes = save_problem()
    y = {
        "numbers": classes * 2.0 - 1,
        "names": np.array(["ant", "bee", "ça"])[classes],
        "binary": classes == 1,
        "labels": (x[:, :4] > 0).astype(np.float32),
        "amounts": x[:, :3].toarray() - 0.5,
    }[task]
    save_labels(y)
    train(
        "--hidden 8,4 --activation gelu --norm layer --dropout 0.25 "
        "--epochs 3 --batch-size 16 --seed 7 --validation-split 0"
    )
    kind = st.SparseMLPRegressor if task == "amounts" else st.SparseMLPClassifier
    options = dict(max_iter=3, batch_size=16, random_state=7)
    model = kind((8, 4), "gelu", norm="layer", dropout=0.25, **options).fit(x, y)
    model.save("python")
    assert_same_tensors("python", "m", 0)
    keeps_label_type = task in ("numbers", "binary")
    assert (Path("python").read_bytes() == Path("m").read_bytes()) != keeps_label_type

    loaded = kind.load("m", **options)
    assert loaded.get_params() == model.get_params()
    assert (loaded.predict(x) != model.predict(x)).sum() == 0
    expected = predict(model="python")
    scores = loaded.predict(x) if task == "amounts" else loaded.predict_proba(x)
    rounding = 3e-7 if task == "binary" else 0
    np.testing.assert_allclose(scores[:, -expected.shape[1] :], expected, rounding)
    loaded.set_params(learning_rate_init=1e-5).partial_fit(x, y).save("python")
    assert 0 < abs(predict(model="python") - expected).max() < 0.01


def test_a_model_of_ids_takes_columns_in_their_order():
    items = np.array(["ant", "bee", "cat", "dog"])
    x = scipy.sparse.csr_array(np.array([[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 1, 1]], np.float32))
    lines = [f"{user},{items[item]}\n" for user, item in zip(*x.nonzero(), strict=True)]
    Path("seen.csv").write_text("".join(["user,item\n", *lines]))
    run("--data seen.csv --labels seen.csv --model m --epochs 2 --validation-split 0 --hidden 4")
    model = st.SparseMLPClassifier.load("m")
    assert model.classes_.tolist() == items.tolist()
    np.testing.assert_array_equal(model.predict_proba(x), predict(data="seen.csv"))
    model.partial_fit(x, x).save("m")
    np.testing.assert_array_equal(model.predict_proba(x), predict(data="seen.csv"))


def test_a_model_that_hashes_columns_takes_them_unhashed():
    x, _ = save_problem()
    train("--hash-features 16 --epochs 1")
    np.testing.assert_array_equal(st.SparseMLPClassifier.load("m").predict_proba(x), predict())


def test_files_that_cannot_be_used_are_named():
    save_problem()
    train("--epochs 1 --hidden 4")
    with pytest.raises(ValueError, match=r"SparseMLPClassifier\.load"):
        st.SparseMLPRegressor.load("m")
    with pytest.raises(FileNotFoundError):
        st.SparseMLPClassifier.load("absent")
    with pytest.raises(ValueError, match="absent/m: cannot write there"):
        st.SparseMLPClassifier.load("m").save("absent/m")
    with pytest.raises(ValueError, match="would replace the model"):
        st.export_onnx("m", "m")
    Path("damaged").write_bytes(Path("m").read_bytes()[:-4] + bytes(4))
    for use in st.SparseMLPClassifier.load, lambda path: st.export_onnx(path, "m.onnx"):
        with pytest.raises(ValueError, match="damaged: its weights do not match"):
            use("damaged")


def test_the_package_runs_the_command():
    environment = os.environ | {"PYTHONPATH": str(Path(st.__file__).parents[1])}
    command = [sys.executable, "-m", "sparsetrain", "--version"]
    assert st.__version__ in subprocess.check_output(command, env=environment, text=True)


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["10", "20"]),
        np.array(["1", "b"], object),
        np.array([False, True]),
        np.array([1.0, 2.0]),
        np.array([3, 2**64 - 1], np.uint64),
        np.array([-1, 1], np.int8),
    ],
    ids=str,
)
def test_the_labels_type_is_saved(classes):
    x, y = save_problem(classes=2)
    st.SparseMLPClassifier(4, max_iter=1).fit(x, classes[y]).save("m")
    np.testing.assert_array_equal(st.SparseMLPClassifier.load("m").classes_, classes, strict=True)


def test_feature_names_are_saved_and_outlive_the_commands_retraining():
    x, y = save_problem()
    frame = pandas.DataFrame(x.toarray(), columns=[f"é{i}" for i in range(40)])
    st.SparseMLPClassifier(4, max_iter=1).fit(frame, y).save("m")
    train("--init m --epochs 1")
    loaded = st.SparseMLPClassifier.load("m")
    assert list(loaded.feature_names_in_) == list(frame)
    with pytest.raises(ValueError, match="same order"):
        loaded.predict(frame.iloc[:, ::-1])


def test_saving_respects_modes_links_and_other_files_and_needs_no_temporary_folder(monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "absent")
    x, y = save_problem()
    model = st.SparseMLPClassifier(4, max_iter=1).fit(x, y)
    Path("private").touch(0o600)
    os.symlink("private", "link")
    model.save("link")
    assert Path("link").is_symlink() and os.stat("private").st_mode & 0o777 == 0o600
    np.testing.assert_array_equal(model.load("private").predict(x), model.predict(x))
    with pytest.raises(ValueError, match="holds no model"):
        model.save("y.npy")
