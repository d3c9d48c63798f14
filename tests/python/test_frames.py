"""DataFrames go through the encoder that files do."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_score

from harness import predict, run
from tables import make_table

st = pytest.importorskip("sparsetrain", reason="the Python package was not built")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

OPTIONS = dict(hidden_layer_sizes=8, max_iter=2, batch_size=16, random_state=7)
FLAGS = "--hidden 8 --epochs 2 --batch-size 16 --seed 7"


def sliced_arrow(frame):
    """In batches that do not start at the start of their buffers."""
    padded = pa.Table.from_pandas(pd.concat([frame[:3], frame]), preserve_index=False)
    return pa.concat_tables([padded[3:100], padded[100:]])


FRAMES = {
    "pandas": lambda frame: frame.set_axis(frame.index[::-1]),
    "categories": lambda frame: frame.astype({"city": "category", "age": "Int64", "shop": object}),
    "polars": pl.from_pandas,
    "pyarrow": sliced_arrow,
}


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("target", ["click", "spend"])
def test_a_frame_gives_the_bytes_and_scores_of_its_csv(library, target):
    frame = make_table()
    frame.to_csv("t.csv", index=False)
    run(f"--data t.csv --target {target} --model m {FLAGS}")
    kind = st.SparseMLPClassifier if target == "click" else st.SparseMLPRegressor
    y = frame.pop(target)
    model = kind(**OPTIONS).fit(FRAMES[library](frame), y)
    model.save("python")
    assert Path("python").read_bytes() == Path("m").read_bytes()

    reordered = FRAMES[library](frame[frame.columns[::-1]])
    for same in model, kind.load("m"), pickle.loads(pickle.dumps(model)):
        scores = (
            same.predict_proba(reordered)[:, 1] if target == "click" else same.predict(reordered)
        )
        np.testing.assert_allclose(scores, predict(data="t.csv")[:, 0], rtol=1e-6, atol=1e-6)


def test_columns_can_be_named_and_are_reported():
    frame = make_table()
    options = dict(categorical=["age"], ignore="note", hash_features=300, **OPTIONS)
    model = st.SparseMLPClassifier(**options).fit(frame, frame.click)
    assert model.columns_["age"] == "categorical"
    assert model.columns_["click"] == "target"
    assert "note" not in model.columns_
    assert model.coefs_[0].shape == (300, 8)
    assert model.feature_names_in_.tolist() == frame.columns.tolist()
    assert model.predict(frame).shape == (len(frame),)


def test_numbers_alone_stay_a_matrix_unless_asked():
    frame = make_table()
    x = frame[["spend", "member"]]
    for numbers in x, pl.from_pandas(x):
        assert st.SparseMLPClassifier(**OPTIONS).fit(numbers, frame.click).columns_ == {}
    assert st.SparseMLPClassifier(encode=True, **OPTIONS).fit(x, frame.click).columns_
    assert st.SparseMLPClassifier(**OPTIONS).fit(frame[["age", "spend"]], frame.click).columns_


def test_it_learns_in_a_search_and_online():
    frame = make_table(600)
    y = frame.pop("click")
    model = st.SparseMLPClassifier(32, learning_rate_init=0.02, max_iter=25, random_state=0)
    assert cross_val_score(model, frame[["city", "spend"]], y, cv=2).min() > 0.9
    for _ in range(25):
        model.partial_fit(frame[["city", "spend"]], y, classes=[0, 1])
    assert model.score(frame, y) > 0.9


def test_mistakes_are_named():
    frame = make_table()
    y = frame.pop("click")
    frame["mixed"] = [1, "two", 3.5] * 100
    model = st.SparseMLPClassifier(**OPTIONS).fit(frame, y)
    with pytest.raises(ValueError, match="no column age"):
        model.predict(frame.drop(columns="age"))
    with pytest.raises(ValueError, match="takes a DataFrame"):
        model.predict(np.ones((2, 3)))
    with pytest.raises(ValueError, match="no column nope for categorical"):
        st.SparseMLPClassifier(categorical=["nope"]).fit(frame, y)
    with pytest.raises(ValueError, match="encodes a table"):
        st.export_onnx(model, "m.onnx")
