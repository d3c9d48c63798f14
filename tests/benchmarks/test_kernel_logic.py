"""The bound and the GPU model, on made-up counts whose results can be worked out by hand."""

from dataclasses import asdict, replace

import pytest

from benchmarks.common.step_work import StepWork
from benchmarks.kernels import kernel_tables
from benchmarks.kernels.bound import Bound
from benchmarks.kernels.kernel_runs import Case, Runs
from benchmarks.scaling import gpu_model, gpu_model_tables
from benchmarks.scaling.gpu_model import Protocol, Setup, Timeline, ring_seconds, step_terms

WIDE = StepWork(
    rows=1000,
    nonzeros=40_000,
    columns=20_000,
    features=1_000_000,
    table_width=100,
    touched_rows_only=1,
    dense_layers=2,
    units=200,
    dense_parameters=10_000,
    dense_flops=84e6,
)
NARROW = replace(WIDE, columns=900, features=1000, touched_rows_only=0)
NOTHING = {"all-reduce": 0, "all-gather": 0, "reduce-scatter": 0}


HOST = {
    "decoding": (30e-9, 1e-9),
    "joining": (0, 1e-10),
    "joining targets": (6e-9, 0),
    "shuffling": (5e-9, 0),
    "counting": (8e-9, 0),
}


def setup_of(work, replicas=1, sharded=False, exchanged=None):
    return Setup("w", False, replicas, sharded, sharded, work, NOTHING | (exchanged or {}))


@pytest.fixture
def slow_link(monkeypatch):
    monkeypatch.setitem(gpu_model.LINKS, "slow", (Protocol(0, 0, 1e6),))
    return "slow"


def test_the_bound_counts_only_the_rows_that_a_step_updates():
    assert Bound.of(WIDE) == Bound(100e6, 12 * 2_010_000 + 320_000)
    assert Bound.of(NARROW).traffic_bytes == 12 * 110_000 + 320_000
    assert Bound(6, 20).seconds(2, 5) == 7


def run(name, milliseconds=1, run_type="iteration", **counters):
    timing = {"real_time": milliseconds, "time_unit": "ms", "run_type": run_type}
    return {"run_name": f"{name}/real_time", "family_index": 0} | timing | counters


def test_a_step_is_compared_by_its_median_with_the_peaks_of_all_cores():
    epoch = {"steps": 10} | asdict(WIDE)
    entries = [
        run("peak/multiply-add/registers/1", **{"FLOP/s": 1e9}),
        run("peak/multiply-add/registers/2", **{"FLOP/s": 100e9}),
        run("peak/read-modify-write/in order/2", **{"bytes/s": 24.44e9}),
        run("peak/read-modify-write/random rows of width 100/2", **{"bytes/s": 12.22e9}),
        *(run("step/epoch/w/sparsetrain", time, **epoch) for time in (50, 900, 60)),
        run("step/epoch/w/sparsetrain", 1, "aggregate", **epoch),
    ]
    runs = Runs({"context": {"cores": "2"}, "benchmarks": entries})
    cells = "6.00 (5.00 to 90.00) | 1.00 + 1.00 = 2.00 | 3.00x | 1.00 + 2.00 = 3.00 | 2.00x"
    assert cells in kernel_tables.bound_table(runs)[4]
    with pytest.raises(LookupError, match="peak/read/in order/2"):
        runs.median(Case("peak", "read", "in order", "2"), "bytes/s")


def test_a_wide_last_layer_is_swept_in_order():
    assert kernel_tables.main_pattern("w", replace(WIDE, dense_parameters=5e6)) == "in order"


def test_a_ring_sends_all_parts_but_one_and_an_all_reduce_twice(slow_link):
    assert ring_seconds("all-gather", 4e6, 4, slow_link) == pytest.approx(3)
    assert ring_seconds("all-reduce", 4e6, 4, slow_link) == pytest.approx(6)


def test_small_exchanges_pay_the_least_latency_and_large_ones_get_the_whole_link():
    assert ring_seconds("all-gather", 0, 2, "PCIe 5") == pytest.approx(4.6e-6)
    assert ring_seconds("all-gather", 128e9, 2, "PCIe 5") == pytest.approx(1, rel=1e-3)


def test_a_ring_over_hosts_leaves_each_but_the_last(monkeypatch):
    monkeypatch.setitem(gpu_model.LINKS, "hosts", (Protocol(0, 1, 1, 100),))
    assert ring_seconds("all-gather", 0, 8, "hosts") == 7
    assert ring_seconds("all-reduce", 0, 64, "hosts") == 2 * (56 + 7 * 100)


def test_ranks_divide_the_hosts_work_on_non_zeros_but_not_that_on_rows():
    shared = setup_of(replace(WIDE, nonzeros=5000), 8, True)
    for setup, microseconds in [
        (setup_of(WIDE), {"loader": 80 / 4 + 2, "disk": 161}),
        (shared, {"loader": 41.5 / 4 + 2, "disk": 21}),
    ]:
        stages = gpu_model.step_stages(setup, HOST, streamed=True)
        assert {name: 1e6 * stages[name] for name in microseconds} == pytest.approx(microseconds)
    in_memory = gpu_model.step_stages(shared, HOST, streamed=False)
    assert (in_memory["loader"], in_memory["disk"]) == pytest.approx((7e-6, 0))
    assert stages["GPUs"] - in_memory["GPUs"] == pytest.approx(6e-6)


def test_exchanges_take_turns_and_cost_only_the_wait(slow_link):
    line = Timeline(2, slow_link)
    first = line.start("all-gather", 4e6)
    second = line.start("all-reduce", 5e6)
    line.run("table", 0, 3 * gpu_model.MEMORY_BYTES_A_SECOND)
    line.wait(first)
    line.wait(second)
    assert line.terms == pytest.approx(
        {"launches": 0, "table": 3, "all-gather": 0, "all-reduce": 4}
    )


@pytest.mark.parametrize("work", [WIDE, NARROW])
def test_every_counted_byte_crosses_the_link(slow_link, work):
    terms = step_terms(setup_of(work, 2, exchanged={"all-reduce": 5e6}), slow_link)
    assert terms["all-reduce"] == pytest.approx(5, rel=1e-3)


def test_only_sharding_divides_the_update_of_a_wide_table():
    alone = step_terms(setup_of(WIDE), "NVLink")["table"]
    quarter = replace(WIDE, nonzeros=10_000, columns=5_000)
    partial_sums = 1000 * 400 / gpu_model.MEMORY_BYTES_A_SECOND
    sharded = step_terms(setup_of(quarter, 4, True), "NVLink")["table"]
    assert sharded == pytest.approx(alone / 4 + partial_sums)
    forward_gather = (40_000 * 4 + 20_000 * 8) * 100 / gpu_model.MEMORY_BYTES_A_SECOND
    mirrored = step_terms(setup_of(WIDE, 4), "NVLink")["table"]
    assert mirrored == pytest.approx(alone - 0.75 * forward_gather)


def test_the_tables_say_that_they_are_a_model():
    setups = [setup_of(WIDE), setup_of(WIDE, 2), setup_of(WIDE, 2, True)]
    tables = [gpu_model_tables.summary(setups), gpu_model_tables.details(setups)]
    for lines in (*tables, gpu_model_tables.epochs(setups, HOST, 1e9)):
        assert "A model, not a measurement" in lines[0]
        assert len({line.count("|") for line in lines[2:-1]}) == 1
