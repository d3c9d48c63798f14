"""Times the predictor: one row beside ONNX Runtime and PyTorch, a recommender's last layer beside
plain reading, and a 1 GB model from opening to its first answer. Prints Markdown."""

import argparse
import os
import runpy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.common import processes
from benchmarks.common.command import NAME, NO_VALIDATION, Command
from benchmarks.common.interleave import interleave
from benchmarks.common.jobs import Job, workload_job
from benchmarks.common.markdown import megabytes, spread, table
from benchmarks.common.workloads import CLICK, RECSYS, TEXT, Workload
from benchmarks.peers import peers
from benchmarks.serving.serving_peer import PEERS

ROWS = 20_000  # Each is scored once, so caches hold only the features that are common.
WARMING_SHARE = 0.1
TOLERANCE = 1e-5
ITEMS = 1_000_000
HERE = Path(__file__).parent
EXPORTER = HERE.parents[1] / "python/sparsetrain/_onnx.py"  # The rest of its package needs a build.


def microseconds(seconds: list[float], percentile: int) -> float:
    return 1e6 * float(np.percentile(seconds[int(WARMING_SHARE * len(seconds)) :], percentile))


@dataclass
class Latencies:
    """In microseconds, one for each round."""

    p50: list[float] = field(default_factory=list)
    p99: list[float] = field(default_factory=list)
    idle: list[float] = field(default_factory=list)

    def add(self, answer: Any) -> None:
        self.p50.append(microseconds(answer["seconds"], 50))
        self.p99.append(microseconds(answer["seconds"], 99))
        self.idle.append(microseconds(answer.get("idle", [0]), 50))

    def lead_over(self, peer: "Latencies", allowance: float) -> str:
        pairs = (peer.p50, self.p50), (peer.p99, self.p99)
        return ", ".join(f"{(median(its) - allowance) / median(ours):.1f}x" for its, ours in pairs)


@dataclass
class Bench:
    command: Command
    program: Path
    workloads: Path
    rounds: int
    failures: list[str] = field(default_factory=list)

    def job(self, workload: Workload) -> Job:
        return workload_job(self.workloads, workload, "cpu")

    def model(self, name: str, make: Callable[[Path], object]) -> Path:
        path = self.command.scratch / f"{name}.safetensors"
        if not path.exists():
            make(path)
        return path

    def trained(self, name: str, job: Job, epochs: int, *flags: object) -> Path:
        return self.model(
            name, lambda path: self.command.train(job, epochs, *NO_VALIDATION, *flags, keep=path)
        )

    def named_items(self) -> Path:
        """An untrained recommender, each of whose items has a string for an id."""

        def make(path: Path) -> None:
            data = path.with_suffix(".csv")
            lines = (f"user-{i // 20},item-{i * 2654435761 % 2**32:08x},1\n" for i in range(ITEMS))
            data.write_text("row,column,value\n" + "".join(lines))
            job = replace(self.job(RECSYS), data=data, labels=data)
            self.command.train(
                job, 0, *NO_VALIDATION, "--loss", "multinomial", "--sampled-softmax", 100, keep=path
            )
            data.unlink()

        return self.model("named-items", make)

    def ours(self, *arguments: object) -> Any:
        return processes.run([self.program, *arguments]).answer


def one_row(bench: Bench, workload: Workload) -> list[str]:
    job = bench.job(workload)
    model = bench.trained(workload.name, job, 1)
    if not (graph := model.with_suffix(".onnx")).exists():
        for file, pieces in runpy.run_path(str(EXPORTER))["onnx_files"](model, graph.name).items():
            graph.with_name(file).write_bytes(b"".join(pieces))
    expected = np.array(bench.ours("rows", model, job.data, ROWS)["scores"])
    results = {name: Latencies() for name in (NAME, *PEERS)}

    def take_turn(name: str) -> None:
        if name == NAME:
            return results[name].add(bench.ours("rows", model, job.data, ROWS))
        peer = [sys.executable, HERE / "serving_peer.py", name, model, job.data, ROWS]
        answer = processes.run(peer, peers.environment(job)).answer
        gap = np.abs(answer["scores"] - expected).max()
        if not gap <= TOLERANCE:
            raise processes.ContestantFailed(f"its scores differ by {gap:.1e}")
        results[name].add(answer)

    turns = {name: partial(take_turn, name) for name in results}
    finished = interleave(workload.name, turns, bench.rounds, bench.failures)
    ours = results[NAME]
    rows = []
    for name, its in results.items():
        if not {name, NAME} <= finished:
            continue
        idle = median(its.idle)
        without = f"{ours.lead_over(its, idle)} (less {idle:.1f} µs)" if idle else ""
        times = spread(its.p50, ".2f"), spread(its.p99, ".2f")
        rows.append([name, *times, ours.lead_over(its, 0), without])
    columns = f"contestant | p50, µs | p99, µs | {NAME}'s lead at each | without an empty call"
    return table(f"One row of `{workload.name}`, on one thread", columns, rows)


def recommenders(bench: Bench) -> list[str]:
    job = bench.job(RECSYS)
    loss = "--loss", "multinomial"
    cases = [
        (job.classes, "a full softmax", bench.trained("recsys", job, 1, *loss), 1000),
        (
            job.classes,
            "a sampled softmax",
            bench.trained("sampled", job, 1, *loss, "--sampled-softmax", 1000),
            1000,
        ),
        (ITEMS, "a sampled softmax", bench.named_items(), 30),
    ]
    rows = []
    for items, training, model, count in cases:
        size = 4 * items * job.hidden[-1]
        ours, reading = Latencies(), Latencies()
        for _ in range(bench.rounds):
            ours.add(bench.ours("rows", model, job.data, count))
            reading.add(bench.ours("read", size, count))
        times = [spread(values, ",.0f") for values in (ours.p50, ours.p99, reading.p50)]
        rows.append([f"{items:,}", training, megabytes(size), *times])
    columns = (
        "items | made for | last layer, MB | p50, µs | p99, µs | `memchr` over as many bytes, µs"
    )
    return table("The 20 best unseen items, on one thread", columns, rows)


def set_page_cache(path: Path, warm: bool) -> None:
    with path.open("rb", buffering=0) as file:
        if warm:
            while file.read(1 << 24):
                pass
        else:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def first_answers(bench: Bench) -> list[str]:
    wide = replace(bench.job(CLICK), features=2 * CLICK.features)
    models = {
        "`click` with 2,000,000 features": bench.trained(
            "wide", wide, 0, "--hash-features", wide.features
        ),
        f"{ITEMS:,} items with string ids, all ranked": bench.named_items(),
    }

    def rows() -> Iterator[list[str]]:
        for title, model in models.items():
            for way, warm in ("map", False), ("map", True), ("copy", True):
                answers = []
                for _ in range(bench.rounds):
                    set_page_cache(model, warm)
                    answers.append(bench.ours(way, model))
                opening = [1e3 * answer["opening"] for answer in answers]
                whole = [1e3 * sum(answer.values()) for answer in answers]
                how = [
                    "mapped" if way == "map" else "copied and verified",
                    "warm" if warm else "cold",
                ]
                yield [
                    title,
                    megabytes(model.stat().st_size),
                    *how,
                    spread(opening, ",.1f"),
                    spread(whole, ",.1f"),
                ]

    columns = "model | MB | opened | page cache | ms to open | ms to the first answer"
    return table("From opening to the first answer", columns, list(rows()))


PARTS: dict[str, Callable[[Bench], list[str]]] = {
    "text": partial(one_row, workload=TEXT),
    "click": partial(one_row, workload=CLICK),
    "recommenders": recommenders,
    "opening": first_answers,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="where the programs are")
    parser.add_argument("--workloads", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True, help="where to make or find them")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    given.models.mkdir(parents=True, exist_ok=True)
    command = Command(given.build / NAME, given.models)
    bench = Bench(command, given.build / "serving_benchmark", given.workloads, given.rounds)
    for part in given.parts:
        print("\n".join(PARTS[part](bench)), flush=True)
    for failure in bench.failures:
        print(f"- FAILED: {failure}")
    return 1 if bench.failures else 0


if __name__ == "__main__":
    sys.exit(main())
