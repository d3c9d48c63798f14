"""A model, not a measurement, of a training step on several H100s.

Each phase of the step takes its launches, plus its arithmetic at the peak rate, plus its memory
traffic at the peak bandwidth. Exchanges are rings that take turns on a stream of their own, in the
order of src/engine/replica.cpp, and cost only the time for which the step waits for them. The later
layers' gradients and update run on a branch beside the table's, and batches are prepared on a
further stream. Only their launches are hidden: their arithmetic and traffic still count.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.common.step_work import FLOAT_BYTES, NONZERO_BYTES, PARAMETER_BYTES, StepWork

# The H100 SXM5, from https://glennklockwood.com/garden/processors/h100. The links' 900 and
# 128 GB/s there are taken to be sums over both directions.
FLOPS_A_SECOND = 66.9e12
MEMORY_BYTES_A_SECOND = 3.35e12
NVLINK_BYTES_A_SECOND = 450e9
PCIE_BYTES_A_SECOND = 64e9

# A host with eight of them, each with an InfiniBand port of 400 Gb/s, as in https://github.com/
# mlcommons/inference_results_v3.1/blob/main/closed/Dell/systems/XE9680_H100_SXM_80GBx8_TRT.json
GPUS_A_HOST = 8
HOST_BYTES_A_SECOND = GPUS_A_HOST * 400e9 / 8

# Assumptions, with no source.
LAUNCH_SECONDS = 2e-6  # a kernel or a library call in a graph, after the one that it depends on
OUTPUT_PASSES = 10  # reads and writes of a layer's outputs and deltas, forward and back
PREPARING_PASSES = 10  # reads and writes of a batch's non-zeros, apart from sorting them
SORTED_BITS_A_PASS = 8
GROUP_BATCHES = 32  # that are sorted together
PREPARED_ROW_BYTES = 64  # of traffic for a row's place, length, target and weight
FILE_BYTES_A_SECOND = 2e9  # for one process to read or write, whatever the others do
PAGEABLE_BYTES_A_SECOND = 10e9  # for an upload from memory that is not pinned

# What every rank has of every row. On disk: its length and a binary label, in a byte each. On the
# GPU: its place in the order, two offsets, and a target for every other row.
STORED_ROW_BYTES = 2
ORDER_ROW_BYTES = 4
UPLOADED_ROW_BYTES = 24
LOADER_THREADS = 4  # on a rank with eight cores or more


@dataclass(frozen=True)
class Protocol:
    start_seconds: float
    hop_seconds: float
    bytes_a_second: float
    host_hop_seconds: float = 0  # from one host to the next


# NCCL's own estimates for a ring, under its LL, LL128 and Simple protocols. They predate the H100:
# https://github.com/NVIDIA/nccl/blob/01afd20a77b5804e0ecf1042509dd9d20ebf9e93/src/graph/tuning.cc
LINKS = {
    "NVLink": (
        Protocol(3.6e-6, 0.47e-6, NVLINK_BYTES_A_SECOND / 4),
        Protocol(10e-6, 1.9e-6, NVLINK_BYTES_A_SECOND * 0.92),
        Protocol(8.4e-6, 3.4e-6, NVLINK_BYTES_A_SECOND),
    ),
    "PCIe 5": (
        Protocol(3.6e-6, 1e-6, PCIE_BYTES_A_SECOND / 4),
        Protocol(8.4e-6, 5.7e-6, PCIE_BYTES_A_SECOND),
    ),
    # NVLink inside a host, and a ring through each of its ports.
    "InfiniBand": (
        Protocol(3.6e-6, 1.8 * 0.47e-6, HOST_BYTES_A_SECOND / 4, 2.7e-6),
        Protocol(10e-6, 1.9e-6, HOST_BYTES_A_SECOND * 0.92, 4e-6),
        Protocol(8.4e-6, 3.4e-6, HOST_BYTES_A_SECOND, 9.6e-6),
    ),
}
LINKS_IN_A_HOST = ("NVLink", "PCIe 5")

Terms = dict[str, float]  # seconds, by what they are spent on
HostCosts = Mapping[str, tuple[float, float]]  # a stage's seconds for a row, and for a non-zero


@dataclass(frozen=True)
class Setup:
    """What count_exchanges.cpp prints. Sharded, `work` has the busiest GPU's part of the table."""

    workload: str
    grows: bool  # whether the batch grows with the replicas
    replicas: int
    sharded: bool
    chosen: bool  # whether `sparsetrain train` would place the table so
    work: StepWork
    exchanged: Mapping[str, float]

    @property
    def takes_whole_batch(self) -> bool:
        return self.sharded or bool(self.work.touched_rows_only)


def ring_seconds(kind: str, buffer_bytes: float, replicas: int, link: str) -> float:
    """Each hop carries one replica's part, and an all-reduce goes round twice."""
    rounds = 2 if kind == "all-reduce" else 1
    hops = rounds * (replicas - 1)
    between_hosts = rounds * (math.ceil(replicas / GPUS_A_HOST) - 1)
    return min(
        each.start_seconds
        + (hops - between_hosts) * each.hop_seconds
        + between_hosts * each.host_hop_seconds
        + hops * buffer_bytes / replicas / each.bytes_a_second
        for each in LINKS[link]
    )


class Timeline:
    """The step's stream, and the stream of exchanges beside it."""

    def __init__(self, replicas: int, link: str) -> None:
        self.replicas = replicas
        self.link = link
        self.terms: Terms = defaultdict(float)
        self.link_free_at = 0.0

    def now(self) -> float:
        return sum(self.terms.values())

    def run(self, part: str, launches: float, traffic: float, flops: float = 0) -> None:
        self.terms["launches"] += launches * LAUNCH_SECONDS
        self.terms[part] += traffic / MEMORY_BYTES_A_SECOND + flops / FLOPS_A_SECOND

    def start(self, kind: str, buffer_bytes: float) -> tuple[str, float]:
        if buffer_bytes == 0:
            return kind, 0
        seconds = ring_seconds(kind, buffer_bytes, self.replicas, self.link)
        self.link_free_at = max(self.link_free_at, self.now()) + seconds
        return kind, self.link_free_at

    def wait(self, pending: tuple[str, float]) -> None:
        kind, done_at = pending
        self.terms[kind] += max(0, done_at - self.now())


def preparing_seconds(setup: Setup) -> float:
    """A GPU selects every row, and sorts the non-zeros of its own features."""
    work = setup.work
    slots = work.features / (setup.replicas if setup.sharded else 1)
    sorts = math.ceil(math.log2(GROUP_BATCHES * slots + 1) / SORTED_BITS_A_PASS)
    launches = 1 + (4 + 2 * work.touched_rows_only + sorts) / GROUP_BATCHES
    traffic = work.nonzeros * NONZERO_BYTES * (PREPARING_PASSES + 3 * sorts)
    traffic += work.rows * PREPARED_ROW_BYTES
    return launches * LAUNCH_SECONDS + traffic / MEMORY_BYTES_A_SECOND


def step_terms(setup: Setup, link: str) -> Terms:
    """The terms add up to the step. Launches are those on its longest path."""
    work, replicas, exchanged = setup.work, setup.replicas, setup.exchanged
    gathered = work.nonzeros * work.table_width * FLOAT_BYTES
    updated = work.updated_table_parameters(replicas if setup.sharded else 1)
    update = 2 * updated * PARAMETER_BYTES
    weights = work.dense_parameters * FLOAT_BYTES
    outputs = work.rows / replicas * work.units * FLOAT_BYTES
    product = work.dense_flops / 3 / replicas
    layers = work.dense_layers
    line = Timeline(replicas, link)

    def dense_gradients() -> None:
        line.run("dense layers", 0, weights + 3 * outputs, product)

    # The gather also reads the moments of idle rows, which catch up in registers.
    moments = updated * (PARAMETER_BYTES - FLOAT_BYTES) if work.touched_rows_only else 0
    partial_sums = work.rows * work.table_width * FLOAT_BYTES
    forward = gathered + moments
    line.run("table", 1, forward + partial_sums if setup.sharded else forward / replicas)
    line.wait(line.start("reduce-scatter", exchanged["reduce-scatter"]))
    # Of the modelled workloads, those with several later layers fuse the last into the loss.
    launches = 4 * max(layers - 1, 1) + setup.sharded
    line.run("dense layers", launches, 2 * weights + OUTPUT_PASSES * outputs, 2 * product)
    if setup.takes_whole_batch:
        deltas = line.start("all-gather", exchanged["all-gather"])
        dense_gradients()
        sums = line.start("all-reduce", exchanged["all-reduce"])
        line.wait(deltas)
        line.run("table", 2, gathered + update)
        line.wait(sums)
    else:
        gradient = updated * FLOAT_BYTES
        table_part = min(gradient, exchanged["all-reduce"])
        dense_gradients()
        line.start("all-reduce", exchanged["all-reduce"] - table_part)
        line.run("table", 2, gathered / replicas + gradient)
        line.wait(line.start("all-reduce", table_part))
        line.run("table", 1, gradient + update)
    line.run("dense layers", 1, weights + 2 * work.dense_parameters * PARAMETER_BYTES)
    line.wait(("preparing", preparing_seconds(setup)))
    return line.terms


def step_stages(setup: Setup, host: HostCosts, streamed: bool) -> Terms:
    """What a rank does for a step. The stages overlap, so the slowest sets the pace. A GPU takes
    each window whole, before its steps."""
    rows, nonzeros = setup.work.rows, setup.work.nonzeros
    cost = {stage: rows * a_row + nonzeros * each for stage, (a_row, each) in host.items()}
    link = "NVLink" if setup.replicas <= GPUS_A_HOST else "InfiniBand"
    joining = cost["joining"], cost["joining targets"]
    reading = max((cost["decoding"] + sum(joining)) / LOADER_THREADS, *joining) if streamed else 0
    entries = nonzeros * NONZERO_BYTES
    uploaded = rows * UPLOADED_ROW_BYTES + entries if streamed else rows * ORDER_ROW_BYTES
    return {
        "GPUs": sum(step_terms(setup, link).values()) + uploaded / PAGEABLE_BYTES_A_SECOND,
        "loader": max(reading, cost["shuffling"]) + cost["counting"] / LOADER_THREADS,
        "disk": (rows * STORED_ROW_BYTES + entries) / FILE_BYTES_A_SECOND if streamed else 0,
    }
