"""sparsetrain.Recommender, on DataFrames of ids."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from events import LOG, QUICK, cosines, histories, make_events, save_events

from harness import assert_same_tensors, run

st = pytest.importorskip("sparsetrain", reason="the Python package was not built")


def fitted(events, **options):
    return st.Recommender(hidden=16, epochs=15, **options).fit(events)


def test_it_trains_and_ranks_as_the_command_does():
    events = save_events()
    model = fitted(events)
    model.save("python")
    run(f"{LOG} --model m {QUICK}")
    assert_same_tensors("python", "m", 0)
    seen = histories(events)
    scores = cosines(seen).mask(seen > 0)
    for users in ["u007", "u002"], None:
        best = model.recommend(users, k=3)
        assert list(best.user[::3]) == (users or list(seen.index))
        for user, lines in best.groupby("user"):
            assert list(lines.item) == list(scores.loc[user].nlargest(3).index)
            np.testing.assert_allclose(lines.score, scores.loc[user].nlargest(3), atol=1e-5)
    assert set(model.recommend("u001", only=["i000", "i002"], exclude=["i002"]).item) == {"i000"}
    users, items = model.user_vectors(), model.item_vectors()
    np.testing.assert_allclose(
        users.vectors @ items.vectors.T, cosines(seen).loc[users.ids, items.ids], atol=1e-5
    )
    assert all(item.endswith("3") for item in model.similar_items("i003", k=5).similar)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_it_learns_new_items_and_keeps_the_type_of_ids(frame):
    def numbered(events):
        return frame(
            {name: events[name].str[1:].astype(int).to_numpy() for name in ("user", "item")}
        )

    model = fitted(numbered(make_events()))
    model.partial_fit(numbered(make_events(items=250, each=6, seed=1)))
    similar = model.similar_items(243, k=5)
    assert isinstance(similar, frame)
    assert [item % 10 for item in similar["similar"]] == [3] * 5
    assert len(model.item_vectors().ids) == 250


def test_saving_loading_and_the_index():
    events = make_events()
    model = fitted(events, half_life="20d")
    expected = model.recommend("u004")
    assert model.save("m", index=True)["recall"] >= 0.95
    loaded = st.Recommender.load("m", events, index=True)
    pd.testing.assert_frame_equal(loaded.recommend("u004", approximate=True), expected)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).recommend("u004"), expected)
    bare = st.Recommender.load("m")
    pd.testing.assert_frame_equal(bare.recommend(events[events.user == "u004"]), expected)
    with pytest.raises(ValueError, match="no histories"):
        bare.recommend("u004")
    with pytest.raises(TypeError, match="hiden"):
        st.Recommender(hiden=3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_estimator_scores_candidates():
    events = make_events()[["user", "item"]]
    model = st.SparseMLPClassifier(hidden_layer_sizes=8, max_iter=50).fit(
        events, np.array(events.item < "i100")
    )
    expected = model.predict_proba(events[:20].assign(user="u003"))
    found = model.score_candidates(pd.DataFrame({"user": ["u003"]}), events[["item"]][:20])
    np.testing.assert_allclose(found, expected[:, 1], atol=1e-6)
