"""The default recommender: what it learns, and how it is validated and scored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from events import DAY, LOG, QUICK, cosines, histories, make_events, save_events

from harness import assert_refused, assert_same_tensors, predict, report, run


def test_a_log_trains_a_tied_model_that_beats_popularity():
    seen = histories(save_events())
    fit = report(f"{LOG} --model m")
    assert report("inspect m")["tied"]
    assert fit["epochs"][-1]["val_recall@20"] > 0.9
    np.testing.assert_allclose(predict(data="log.csv"), cosines(seen), atol=1e-5)


def test_a_flag_of_layers_or_a_tiny_catalogue_gives_a_network():
    for sizes, flags in (
        ({}, "--activation relu"),
        ({}, "--no-tied"),
        ({"items": 50, "each": 3}, ""),
    ):
        save_events(**sizes)
        run(f"{LOG} --model m --epochs 1 {flags}")
        assert not report("inspect m")["tied"]
    assert_refused(f"{LOG} --tied --hidden 8,8", "--tied", "one width")


@pytest.mark.parametrize("flags", ["--replicas 3", "--replicas 4 --shard-first-layer"])
def test_replicas_give_the_same_model(flags):
    save_events()
    common = f"{LOG} --hidden 16 --epochs 2 --optimizer sgd --lr 0.05 --negatives 50"
    run(f"{common} --model one")
    run(f"{common} --model m {flags}")
    assert_same_tensors("m", "one", 1e-4)


def test_heavy_tailed_counts_are_tamed_in_scoring_too():
    events = make_events()
    plays = np.ceil(np.random.default_rng(0).lognormal(3, 2, len(events)))
    events.assign(plays=plays).to_csv("log.csv", index=False)
    run(f"{LOG} --value plays --model m {QUICK}")
    expected = cosines(histories(events, np.log2(1 + plays)))
    np.testing.assert_allclose(predict(data="log.csv"), expected, atol=1e-5)


def test_the_half_life_goes_with_the_model():
    events = save_events()
    run(f"{LOG} --half-life 10d --model m {QUICK}")
    age = events.groupby("user").timestamp.transform("max") - events.timestamp
    expected = cosines(histories(events, 0.5 ** (age / (10 * DAY))))
    np.testing.assert_allclose(predict(data="log.csv"), expected, atol=1e-5)
    dates = pd.to_datetime(events.timestamp, unit="s")
    events.assign(timestamp=dates).to_csv("dated.csv", index=False)
    np.testing.assert_allclose(predict(data="dated.csv"), expected, atol=1e-5)
    events.assign(timestamp=events.timestamp / DAY + 25569).to_csv("serial.csv", index=False)
    assert_refused("predict --model m --data serial.csv", "serial.csv", "no dates", "--half-life")
    events.drop(columns="timestamp").to_csv("log.csv", index=False)
    assert_refused(f"{LOG} --half-life 10d", "log.csv", "--time")
    assert_refused(f"{LOG} --half-life soon", "--half-life")


def test_a_time_split_validates_as_evaluate_does_on_what_came_later():
    events = save_events().assign(timestamp=lambda frame: np.arange(len(frame)) % 12 // 9)
    events.to_csv("log.csv", index=False)
    flags = "--split time --validation-split 0.25 --validation-users 0 --metrics ndcg@5"
    fit = report(f"{LOG} --model m --hidden 16 --epochs 1 {flags}")
    for name, side in events.groupby("timestamp"):
        side.to_csv(f"{name}.csv", index=False)
    scores = report("evaluate --model m --data 0.csv --labels 1.csv --metrics ndcg@5")
    assert fit["epochs"][0]["val_ndcg@5"] == pytest.approx(scores["ndcg@5"])


def test_ranking_metrics_count_unknown_items_as_misses():
    seen = histories(save_events())
    run(f"{LOG} --model m {QUICK}")
    later = make_events(users=100, items=220, each=3, seed=1)
    later.to_csv("later.csv", index=False)
    wanted = later.groupby("user").item.agg(set)
    for flag, scores in ("", cosines(seen).mask(seen > 0)), ("--include-seen", cosines(seen)):
        best = {user: scores.loc[user].nlargest(5).index for user in wanted.index}
        hits = np.array([[item in wanted[user] for item in best[user]] for user in best])
        expected = {
            "recall@5": hits.sum(1).mean() / 3,
            "hit_rate@5": hits.any(1).mean(),
            "mrr@5": (hits / np.arange(1, 6)).max(1).mean(),
            "coverage@5": len(set().union(*best.values())) / 200,
        }
        files = "--model m --data log.csv --labels later.csv"
        found = report(f"evaluate {files} --metrics {','.join(expected)} {flag}")
        assert {name: found[name] for name in expected} == pytest.approx(expected)
        assert found["ranked_rows"] == 100


def test_a_regression_on_ratings_scores_the_stated_cells_alone():
    random = np.random.default_rng(0)
    stated = random.random((400, 60)) < 0.3
    ratings = stated * (np.arange(60) % 3 + 2 + np.arange(400)[:, None] % 2.0)
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_array(ratings))
    run("--data x.npz --labels x.npz --task regression --model m")
    errors = (predict() - ratings)[stated]
    found = report("evaluate --model m --data x.npz --labels x.npz")
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert found["rmse"] < 0.6
    assert predict()[~stated].mean() == pytest.approx(3.5, abs=0.2)


def test_a_resumed_run_ends_as_a_whole_one():
    save_events()
    common = f"{LOG} --hidden 16 --schedule constant --negatives 50 --validation-split 0"
    run(f"{common} --epochs 4 --model whole")
    run(f"{common} --epochs 2 --model m --checkpoint c")
    run(f"{common} --epochs 4 --model m --checkpoint c --resume --history h.json")
    assert len(json.loads(Path("h.json").read_text())["epochs"]) == 4
    assert_same_tensors("m", "whole", 0)
