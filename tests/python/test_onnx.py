"""ONNX Runtime computes from an exported graph what the predictor does from the model file."""

import ctypes
import itertools
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from harness import PROGRAM, predict, run, save_problem
from parts import libsvm

st = pytest.importorskip("sparsetrain", reason="the Python package was not built")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TASKS = ["binary", "multiclass", "multilabel", "multinomial", "sampled", "regression"]
ACTIVATIONS = ["relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid"]
CASES = list(itertools.product(TASKS, ACTIVATIONS, ["none", "layer", "batch"], [False, True]))
if not os.environ.get("SPARSETRAIN_SLOW_TESTS"):
    CASES = [CASES[36 * (i % 6) + 6 * (i // 3) + 2 * (i % 3) + i // 2 % 2] for i in range(18)]


class Row(ctypes.Structure):
    _fields_ = [("count", ctypes.c_size_t)] + [
        (name, ctypes.c_void_p) for name in ("columns", "values", "ids", "numeric_ids")
    ]


def predictor_scores(x, logits):
    """Through the C API."""
    api = ctypes.CDLL(Path(PROGRAM).with_name("libsparsetrain_predict.so"))
    predictor, workspace = ctypes.c_void_p(), ctypes.c_void_p()
    assert api.sparsetrain_open(b"m", 0, ctypes.byref(predictor)) == 0
    assert api.sparsetrain_workspace_create(predictor, ctypes.byref(workspace)) == 0
    scores = np.empty((x.shape[0], api.sparsetrain_outputs(predictor)), np.float32)
    for out, (start, end) in zip(scores, itertools.pairwise(x.indptr), strict=True):
        columns, values = x.indices[start:end].astype(np.int32), x.data[start:end]
        row = ctypes.byref(Row(len(columns), columns.ctypes.data, values.ctypes.data))
        size, flags = ctypes.c_size_t(len(out)), 4 * logits
        assert api.sparsetrain_scores(predictor, row, out.ctypes, size, workspace, flags) == 0
    api.sparsetrain_workspace_free(workspace)
    api.sparsetrain_close(predictor)
    return scores


def awkward_rows():
    """Unsorted, with repeats; three are empty, and one's values cancel."""
    random = np.random.default_rng(1)
    offsets = np.cumsum([0, 0, 2, 60, 1, 0, 9, 20, 0])
    indices = random.integers(40, size=offsets[-1])
    values = random.normal(size=offsets[-1]).astype(np.float32)
    indices[1], values[1] = indices[0], -values[0]
    return scipy.sparse.csr_array((values, indices, offsets), shape=(8, 40))


def assert_graph_agrees(logits=False):
    onnx.checker.check_model("m.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession("m.onnx", options, ["CPUExecutionProvider"])
    x = awkward_rows()
    expected = predictor_scores(x, logits)
    assert np.ptp(expected, axis=0).max() > 1e-3
    for start, end in (0, 8), (0, 1), (1, 2), (2, 3), (4, 6), (0, 0):
        part = slice(x.indptr[start], x.indptr[end])
        inputs = {
            "indices": x.indices[part].astype(np.int64),
            "offsets": x.indptr[start : end + 1].astype(np.int64) - part.start,
            "values": x.data[part],
        }
        (scores,) = session.run(["scores"], inputs)
        np.testing.assert_allclose(scores, expected[start:end], rtol=0, atol=1e-5, strict=True)


def fitted(task, **options):
    x, classes = save_problem()
    y = {"binary": classes > 0, "multiclass": classes, "regression": x[:, :3]}.get(task, x > 0)
    options = dict(hidden_layer_sizes=(20, 9), batch_size=16, max_iter=5, n_jobs=1) | options
    if task in ("multinomial", "sampled"):
        options |= dict(loss="multinomial", sampled_softmax=5 * (task == "sampled"))
    kind = st.SparseMLPRegressor if task == "regression" else st.SparseMLPClassifier
    model = kind(learning_rate_init=0.02, random_state=0, **options).fit(x, y)
    model.save("m")
    return model


@pytest.mark.parametrize(("task", "activation", "norm", "normalize_rows"), CASES)
def test_scores_equal_the_predictors(task, activation, norm, normalize_rows):
    model = fitted(task, activation=activation, norm=norm, normalize_rows=normalize_rows)
    st.export_onnx(model, "m.onnx")
    assert_graph_agrees()


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_linear_model_and_logits(task, logits):
    fitted(task, hidden_layer_sizes=())
    st.export_onnx("m", "m.onnx", logits=logits)
    assert_graph_agrees(logits)


def test_a_bf16_table_is_widened():
    model = fitted("multiclass", table_precision="bf16")
    assert model.coefs_[0].dtype == np.float32
    assert not (model.coefs_[0].view(np.uint32) & 0xFFFF).any()
    st.export_onnx(model, "m.onnx")
    assert_graph_agrees()


def test_a_large_model_keeps_its_matrices_beside_the_graph(monkeypatch):
    monkeypatch.setattr("sparsetrain._onnx.MOST_INLINE_BYTES", 0)
    st.export_onnx(fitted("multiclass"), "m.onnx")
    assert Path("m.onnx.data").stat().st_size > 4 * 40 * 20
    assert_graph_agrees()


def graph_scores(x, indices):
    inputs = {
        "indices": indices.astype(np.int64),
        "offsets": x.indptr.astype(np.int64),
        "values": x.data,
    }
    return onnxruntime.InferenceSession("m.onnx").run(None, inputs)[0]


@pytest.mark.parametrize("data", ["x.npz --labels y.npy", "x.svm"])
def test_a_hashed_model_gives_the_same_scores_by_every_route_or_refuses(data):
    x, y = save_problem()
    Path("x.svm").write_text(libsvm(x, y, 0))
    run(f"--data {data} --hash-features 16 --epochs 2 --model m")
    expected = predict(data=data.split()[0])
    with pytest.raises(ValueError, match="hashed_columns"):
        st.export_onnx("m", "m.onnx")
    st.export_onnx("m", "m.onnx", already_hashed=True)
    columns = st.hashed_columns("m", range(40))
    np.testing.assert_allclose(graph_scores(x, columns[x.indices]), expected, atol=1e-6)

    folded = x @ np.eye(16)[columns]
    loaded = st.SparseMLPClassifier.load("m", already_hashed=True)
    np.testing.assert_allclose(loaded.predict_proba(folded), expected, atol=1e-6)
    if data == "x.svm":
        with pytest.raises(ValueError, match="already_hashed=True"):
            st.SparseMLPClassifier.load("m").predict(folded)


@pytest.mark.parametrize("flags", ["--tied", "--tied --log-counts", "--no-tied --log-counts"])
def test_a_recommender(flags):
    x, _ = save_problem()
    run(f"--data x.npz --labels x.npz --task multilabel --epochs 2 --hidden 9 --model m {flags}")
    st.export_onnx("m", "m.onnx")
    np.testing.assert_allclose(graph_scores(x, x.indices), predict(), atol=1e-5)


def test_a_negative_index_is_refused():
    st.export_onnx(fitted("multiclass"), "m.onnx")
    with pytest.raises(Exception, match="out of data bounds"):
        graph_scores(scipy.sparse.csr_array([[1]], dtype=np.float32), np.array([-1]))


def test_an_export_keeps_the_mode_and_replaces_only_a_graph():
    model = fitted("binary")
    Path("m.onnx").touch(0o600)
    for _ in range(2):
        st.export_onnx(model, "m.onnx")
    assert os.stat("m.onnx").st_mode & 0o777 == 0o600
    with pytest.raises(ValueError, match="no ONNX graph"):
        st.export_onnx(model, "x.npz")
