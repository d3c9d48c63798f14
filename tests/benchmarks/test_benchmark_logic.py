"""The parts of the benchmark that decide and report, on made-up measurements."""

import math
import os
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.common import processes, workloads
from benchmarks.common.interleave import interleave
from benchmarks.common.jobs import Job, workload_job
from benchmarks.common.processes import ContestantFailed
from benchmarks.peers import peers
from benchmarks.peers.resident_peer import ResidentPeer
from benchmarks.training import equal_work, memory, tables
from benchmarks.training.results import Memory, Results, Scaling, Speed, TimeToTarget


@pytest.fixture
def results():
    return Results(
        {"cpu": "made up"},
        speed=[
            Speed("w", "sparsetrain", 100, 1, 0.5, 0.5, "", [9000, 8000, 20000], 5_000_000),
            Speed("w", "peer", 100, 1, 0.404, 0.4, "no dropout", [1000, 3000, 2000], 7_000_000),
        ],
        time_to_target=[
            TimeToTarget("d", "sparsetrain", 0.8, "", [0.7, 0.8], [2.0]),
            TimeToTarget("d", "slow", 0.8, "", [0.9], [7.0]),
            TimeToTarget("d", "stuck", 0.8, "", [0.7], [1.0]),
        ],
        scaling=[Scaling("w", "two", "one", [1.0], [1.6])],
        memory=[Memory("w", True, 60_000_000, 50_000_000)],
    )


@pytest.mark.parametrize("loss", [0.491, 0.5, 0.509])
def test_a_close_loss_is_equal_work(loss):
    assert not equal_work.complaint(loss, reference=0.5, start=0.7)


@pytest.mark.parametrize("loss", [0.489, 0.511, 0.7, math.nan])
def test_another_loss_is_unequal_work(loss):
    assert "unequal" in equal_work.complaint(loss, reference=0.5, start=0.7)


def test_a_loss_that_hardly_fell_shows_nothing():
    assert "not shown" in equal_work.complaint(0.68, reference=0.68, start=0.7)


def test_the_allowance_counts_the_best_weights_only_when_validating():
    job = Job(Path("x.npz"), Path("y.npy"), 1, 9_998, 2, (100,), 0, 1, "cpu")
    assert job.parameters == 1_000_001
    assert memory.allowance(8_000_000, job, False, validating=False) == 53_000_014
    assert memory.allowance(8_000_000, job, False, validating=True) == 57_600_018
    assert memory.allowance(8_000_000, job, True, validating=False) == 46_101_394


def test_peers_get_exactly_the_labels_of_a_sparse_file(tmp_path):
    few_items = replace(workloads.RECSYS, rows=40, features=50, classes=9)
    job = workload_job(tmp_path, few_items, "cpu").on_first(30, tmp_path / "first")
    x, y = job.load()
    (lists,) = peers.prepared_labels(job, [(x, y)])
    assert lists.shape == (30, 5)
    assert -1 in lists
    np.testing.assert_array_equal((lists[:, :, None] == np.arange(9)).sum(axis=1), y.toarray())


def test_tables_hold_medians_and_ratios(results):
    text = tables.markdown(results)
    assert "(no dropout) | 2,000 (1,000 to 3,000) | 50.00 | 4.5x | 7 | 0.4040 | +1.00% |" in text
    assert "| slow | 7.00 | 3.5x | 1 |" in text
    assert "| stuck | not reached |  |" in text
    assert "| 0.62x | 1.60x |" in text
    assert "| w | yes | 60 | 50 | 1.20 |" in text
    assert "Equal work" in text


def test_a_failure_replaces_the_claim_of_equal_work(results):
    results.failures.append("peer: broke")
    text = tables.markdown(results)
    assert "- peer: broke" in text
    assert "Equal work" not in text


def test_results_survive_their_file(results, tmp_path):
    results.save(tmp_path / "results.json")
    assert Results.load(tmp_path / "results.json") == results


def test_turns_alternate_and_a_failed_contestant_drops_out():
    order, failures = [], []

    def fail():
        raise ContestantFailed("broke")

    turns = {"a": lambda: order.append("a"), "b": fail, "c": lambda: order.append("c")}
    assert interleave("w", turns, 3, failures) == {"a", "c"}
    assert "".join(order) == "accaac"
    assert failures == ["w, b: broke"]


def test_peak_memory_is_the_childs_own():
    ballast = b"x" * 150_000_000
    finished = processes.run([sys.executable, "-c", "print(len(b'x' * 50_000_000))"])
    assert finished.answer < finished.peak_bytes < len(ballast)


def test_a_peer_that_dies_says_why():
    program = "import sys; print(2 * float(input()), flush=True); input(); sys.exit('no room')"
    with closing(ResidentPeer([sys.executable, "-c", program], dict(os.environ))) as peer:
        assert peer.ask("4") == 8
        with pytest.raises(ContestantFailed, match="exit status 1: no room"):
            peer.ask()
