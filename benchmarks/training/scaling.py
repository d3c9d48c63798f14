"""sparsetrain against itself: with other threads, replicas and sizes."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.common import workloads
from benchmarks.common.command import Command
from benchmarks.common.interleave import interleave
from benchmarks.common.jobs import Job
from benchmarks.training.results import Results, Scaling

# Hidden widths and a batch size, near the workload's own, that no vector width divides.
RAGGED = {
    "narrow": ((997, 499, 199), 31),
    "text": ((250,), 127),
    "click": ((125, 61), 1021),
    "recsys": ((125,), 251),
}


@dataclass(frozen=True)
class Trial:
    job: Job
    flags: str = ""
    copies: int = 1  # processes at once, which share the credit for an epoch


@dataclass(frozen=True)
class Comparison:
    case: str
    trial: Trial
    baseline: str
    baseline_trial: Trial


def comparisons(name: str, job: Job, command: Command) -> list[Comparison]:
    cores = len(os.sched_getaffinity(0))

    def threads(count: int) -> tuple[str, Trial]:
        trial = Trial(job, "" if count == cores else f"--threads {count}")
        return f"{count} thread{'s' * (count > 1)}", trial

    def sized(job: Job) -> tuple[str, Trial]:
        return f"hidden {','.join(map(str, job.hidden))}, batch {job.batch_size}", Trial(job)

    if name == workloads.RECSYS.name:
        # Its steps are long, and nearly all of their time goes to a layer that each one sweeps.
        job = job.on_first(job.rows // 4, command.scratch / "quarter")
    hidden, batch_size = RAGGED[name]
    pairs = [
        (threads(2), threads(1)),
        # Runs that share nothing but the machine show what its second core is worth.
        (("2 separate runs of 1 thread", Trial(job, "--threads 1", copies=2)), threads(1)),
        (sized(replace(job, hidden=hidden, batch_size=batch_size)), sized(job)),
    ]
    if name == workloads.NARROW.name:
        pairs.append((threads(64), (f"the default, on {cores} cores", Trial(job))))
    if name == workloads.CLICK.name:
        for layout, flag in [("sharded", "--shard"), ("mirrored", "--no-shard")]:
            replicas = Trial(job, f"--replicas 2 --threads 2 {flag}-first-layer")
            pairs.append(((f"2 replicas of 1 thread, {layout}", replicas), threads(1)))
        tenth = job.on_first(job.rows // 10, command.scratch / "tenth")
        more, fewer = ((f"{j.rows:,} rows", Trial(j)) for j in (job, tenth))
        pairs.append((more, fewer))
        # A slim table, so that ten times it fits in memory.
        slim = replace(job, hidden=(32,))
        wide = slim.on(workloads.spread(slim.load(), 10), command.scratch / "wide")
        more, fewer = ((f"{j.features:,} features, hidden 32", Trial(j)) for j in (wide, slim))
        pairs.append((more, fewer))
    return [Comparison(*case, *baseline) for case, baseline in pairs]


def measure(command: Command, name: str, job: Job, rounds: int, results: Results) -> None:
    planned = comparisons(name, job, command)
    labels: dict[Trial, str] = {}
    for comparison in planned:
        labels.setdefault(comparison.baseline_trial, comparison.baseline)
        labels.setdefault(comparison.trial, comparison.case)
    seconds: dict[Trial, list[float]] = {trial: [] for trial in labels}

    def time_copy(trial: Trial, copy: int) -> float:
        own = replace(command, scratch=command.scratch / f"copy-{copy}")
        own.scratch.mkdir(exist_ok=True)
        return own.time_epoch(trial.job, 1, *trial.flags.split())[0]

    def turn(trial: Trial) -> None:
        with ThreadPoolExecutor(trial.copies) as pool:
            times = pool.map(partial(time_copy, trial), range(trial.copies))
        seconds[trial].append(1 / sum(1 / time for time in times))

    turns = {label: partial(turn, trial) for trial, label in labels.items()}
    finished = interleave(name, turns, rounds, results.failures)
    results.scaling += [
        Scaling(name, each.case, each.baseline, seconds[each.trial], seconds[each.baseline_trial])
        for each in planned
        if {labels[each.trial], labels[each.baseline_trial]} <= finished
    ]
