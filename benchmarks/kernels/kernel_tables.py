"""Prints the peaks, each step's bound and the kernels as Markdown.

Usage: kernel_tables.py KERNEL_BENCHMARK_JSON
"""

import json
import sys
from pathlib import Path
from statistics import median

from benchmarks.common.command import NAME
from benchmarks.common.markdown import spread, table
from benchmarks.common.step_work import StepWork
from benchmarks.kernels.bound import Bound
from benchmarks.kernels.kernel_runs import Case, Runs

DENSE_CONTESTANTS = (NAME, "Eigen", "BLIS")


def giga(runs: Runs, case: Case, counter: str) -> str:
    """Empty where the case was not run, or has no such counter."""
    values = runs.values(case, counter)
    return f"{median(values) / 1e9:.1f}" if values else ""


def peak_table(runs: Runs) -> list[str]:
    core_counts = list(dict.fromkeys(case.contestant for case in runs.cases("peak")))
    rows = []
    for case in runs.cases("peak"):
        if case.contestant == core_counts[0]:
            counter = "FLOP/s" if runs.values(case, "FLOP/s") else "bytes/s"
            rates = [runs.values(case._replace(contestant=n), counter) for n in core_counts]
            cells = [spread([rate / 1e9 for rate in some], ".1f") for some in rates]
            rows.append([case.subject, case.shape, f"G{counter.replace('bytes', 'B')}", *cells])
    columns = " | ".join(["what | where | unit", *(f"cores: {n}" for n in core_counts)])
    return table("The machine's peaks (a byte read and written back counts once)", columns, rows)


def main_pattern(workload: str, work: StepWork) -> str:
    """How most of a step's traffic moves, as the peaks name it."""
    if not work.touched_rows_only:
        return f"a span the size of {workload}"
    if work.dense_parameters > work.updated_table_parameters():
        return "in order"
    return f"random rows of width {work.table_width:.0f}"


def bound_table(runs: Runs) -> list[str]:
    cores = runs.context["cores"]
    rows = []
    for case in runs.cases("step"):
        counters = runs.repetitions[case][0]
        work = StepWork.of(counters)
        bound = Bound.of(work)
        steps = [1e3 * seconds / counters["steps"] for seconds in runs.values(case, "seconds")]
        row = [case.shape, f"{bound.flops / 1e6:.0f}", f"{bound.traffic_bytes / 1e6:.1f}"]
        row.append(spread(steps, ".2f"))
        own_pattern = main_pattern(case.shape, work)
        flops = runs.peak_flops(cores)
        for pattern in ("in order", own_pattern):
            least = 1e3 * bound.seconds(flops, runs.peak_bandwidth(pattern, cores))
            arithmetic = 1e3 * bound.flops / flops
            row.append(f"{arithmetic:.2f} + {least - arithmetic:.2f} = {least:.2f}")
            row.append(f"{median(steps) / least:.2f}x")
        rows.append([*row, own_pattern])
    columns = "workload | MFLOP | MB | step, ms | bound in order, ms | ratio"
    title = "Each step beside its bound: arithmetic + memory traffic (the target is 2x or less)"
    return table(title, f"{columns} | bound in its own pattern, ms | ratio | pattern", rows)


def dense_table(runs: Runs) -> list[str]:
    """A row has a product's figures with full operands, and then with zeros."""
    rows: dict[tuple[str, str], list[str]] = {}
    for case in runs.cases("dense"):
        if case.contestant == NAME:
            shape = case.shape.split(", ")[0]
            share = runs.median(case, "FLOP/s") / runs.peak_flops("1")
            rates = [giga(runs, case._replace(contestant=c), "FLOP/s") for c in DENSE_CONTESTANTS]
            row = rows.setdefault((shape, case.subject), [shape, case.subject])
            row += [f"{rates[0]} ({share:.0%})", *rates[1:]]
    title = "Dense products on one core: GFLOP/s, with zeros counted (share of the peak)"
    columns = f"rows x inputs x outputs | kernel | {NAME} | Eigen | BLIS"
    return table(title, f"{columns} | {NAME}, 70% zeros | Eigen | BLIS", list(rows.values()))


def other_kernels_table(runs: Runs) -> list[str]:
    rows = []
    for case in runs.cases("table") + runs.cases("vector"):
        if case.contestant == NAME:
            seconds = runs.median(case, "seconds")
            eigen = runs.values(case._replace(contestant="Eigen"), "seconds")
            share = runs.median(case, "bytes/s") / runs.peak_bandwidth("in order", "1")
            row = [case.shape, case.subject, f"{1e6 * seconds:,.1f}", giga(runs, case, "FLOP/s")]
            row.append(f"{giga(runs, case, 'bytes/s')} ({share:.0%})")
            rows.append([*row, f"{median(eigen) / seconds:.2f}x" if eigen else ""])
    title = "The other kernels on one core (share of read-modify-write in order, beyond the caches)"
    return table(title, "shape | kernel | µs | GFLOP/s | GB/s | lead over Eigen", rows)


def markdown(runs: Runs) -> str:
    machine = "{cores} cores with {instruction_set}; {libraries}.".format_map(runs.context)
    lines = ["# Kernels", "", machine, "", "Figures are a median (least to most).", ""]
    lines += peak_table(runs) + bound_table(runs) + dense_table(runs) + other_kernels_table(runs)
    return "\n".join(lines)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(markdown(Runs(json.loads(Path(sys.argv[1]).read_text()))))
