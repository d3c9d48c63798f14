"""Times sparsetrain beside its peers and against itself, and writes JSON, tables and a chart.

The exit status is 1 if a contestant fails or its work is not equal to sparsetrain's.
"""

import argparse
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.common import machine
from benchmarks.common.command import Command
from benchmarks.common.interleave import noting_failure
from benchmarks.common.jobs import LEARNING_RATES, Job, workload_job
from benchmarks.common.workloads import NARROW, STANDARD
from benchmarks.peers.peers import LIBRARIES, PEERS, Peer
from benchmarks.training import equal_work, memory, scaling, tables, time_to_target
from benchmarks.training.results import Results
from benchmarks.training.speed import Contest

BUILD = Path(__file__).resolve().parents[2] / "build"
PARTS = ["speed", "real", "scaling", "memory"]
ROUNDS = {"speed": 5, "real": 1, "scaling": 3}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def data_set(text: str) -> tuple[Path, float]:
    folder, _, accuracy = text.rpartition("=")
    if not all(Path(folder, name).is_file() for name in time_to_target.FILES):
        files = ", ".join(time_to_target.FILES)
        raise argparse.ArgumentTypeError(f"give FOLDER=ACCURACY, where the folder has {files}")
    return Path(folder), float(accuracy)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    names = [workload.name for workload in STANDARD]
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--only", nargs="+", choices=names, default=names, help="workloads; default: all")
    add("--peers", nargs="*", choices=LIBRARIES, default=LIBRARIES, help="default: all")
    optimizers = list(LEARNING_RATES)
    add("--optimizers", nargs="+", choices=optimizers, default=optimizers, help="default: all")
    add(
        "--data-set",
        type=data_set,
        action="append",
        default=[],
        metavar="FOLDER=ACCURACY",
        help="real data for the part `real`, which validates on the test rows; may be repeated",
    )
    add("--device", choices=["cpu", "cuda"], default="cpu", help="for `speed` and `real`")
    add("--batch-factors", nargs="+", type=positive, default=[1], metavar="N", help="for `speed`")
    add("--validate", action="store_true", help="`speed` times whole epochs with their validation")
    add("--rounds", type=positive, help=", ".join(f"{n} for `{p}`" for p, n in ROUNDS.items()))
    add("--round-seconds", type=float, default=0.5, metavar="X", help="a peer's turn (0.5)")
    add("--program", type=Path, default=BUILD / "release/sparsetrain", metavar="FILE")
    add("--workloads", type=Path, default=BUILD / "workloads", metavar="FOLDER")
    add("--results", type=Path, default=BUILD / "benchmark", metavar="FOLDER")
    add("--redraw", action="store_true", help="only redo the tables and chart of results.json")
    add("--no-chart", action="store_true", help="do without matplotlib")
    options = parser.parse_args()
    needed = options.results / "results.json" if options.redraw else options.program
    if not needed.is_file():
        parser.error(f"{needed} is missing")
    return options


def variants(standard: Job, options: argparse.Namespace) -> Iterator[Job]:
    """FBGEMM's optimizers matter where the table is the work, and odd sizes where it is not."""
    for factor in options.batch_factors:
        job = replace(standard, batch_size=factor * standard.batch_size, validates=options.validate)
        for optimizer in options.optimizers:
            if optimizer == "adam" or job.is_mostly_table:
                yield replace(job, optimizer=optimizer)
        if job.device == "cpu" and job.hidden == NARROW.hidden and "adam" in options.optimizers:
            hidden, batch_size = scaling.RAGGED[NARROW.name]
            yield replace(job, hidden=hidden, batch_size=factor * batch_size)


def tasks(
    options: argparse.Namespace, command: Command
) -> Iterator[tuple[str, Callable[[Results], None]]]:
    def rounds(part: str) -> int:
        return int(options.rounds or ROUNDS[part])

    def entrants(job: Job) -> list[Peer]:
        return [peer for peer in PEERS if peer.library in options.peers and peer.suits(job)]

    def workload_jobs(part: str, device: str = "cpu") -> Iterator[tuple[str, Job]]:
        for workload in STANDARD:
            if part in options.parts and workload.name in options.only:
                yield workload.name, workload_job(options.workloads, workload, device)

    for name, standard in workload_jobs("speed", options.device):
        for job in variants(standard, options):
            if job.optimizer != "adam" and not entrants(job):
                continue
            title = f"{name}, {job.optimizer}, batch {job.batch_size}"
            title += f", hidden {','.join(map(str, job.hidden))}" * (job.hidden != standard.hidden)
            title += ", with validation" * job.validates
            plan = equal_work.PLANS[name].suited_to(job, standard)
            contest = Contest(title, job, plan, command, options.round_seconds)
            yield f"speed: {title}", partial(contest.run, entrants(job), rounds("speed"))

    if "real" in options.parts and not options.data_set:
        print("The time to a score on real data is skipped: it needs --data-set.", file=sys.stderr)
    for folder, target in options.data_set if "real" in options.parts else []:
        jobs = time_to_target.read_jobs(folder, options.device)
        race = partial(time_to_target.measure, command, jobs, target, entrants(jobs[0]))
        yield f"real: {folder.name}", partial(race, rounds("real"))

    for name, job in workload_jobs("scaling"):
        yield f"scaling: {name}", partial(scaling.measure, command, name, job, rounds("scaling"))

    for name, job in workload_jobs("memory"):
        yield f"memory: {name}", partial(memory.measure, command, name, job)


def write_tables(options: argparse.Namespace, results: Results) -> str:
    report = tables.markdown(results)
    (options.results / "results.md").write_text(report)
    return report


def measure(options: argparse.Namespace, results: Results) -> None:
    with tempfile.TemporaryDirectory(prefix="sparsetrain-benchmark-") as scratch:
        for title, task in tasks(options, Command(options.program.resolve(), Path(scratch))):
            print(f"Measuring {title}", file=sys.stderr, flush=True)
            with noting_failure(results.failures, title):
                task(results)
            # A run that is cut short keeps what it has measured.
            results.save(options.results / "results.json")
            write_tables(options, results)


def main() -> int:
    options = parse_options()
    # Unwinding ends the stopped peers and removes the scratch folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.redraw:
        results = Results.load(options.results / "results.json")
    else:
        options.results.mkdir(parents=True, exist_ok=True)
        results = Results(machine.describe(options.program.resolve(), options.device))
        measure(options, results)

    print(write_tables(options, results))
    picture = options.results / "speed.svg"
    picture.unlink(missing_ok=True)
    if results.speed and not options.no_chart:
        from benchmarks.training import chart

        chart.draw(results, picture)
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
