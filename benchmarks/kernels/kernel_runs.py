"""Reads the JSON of kernel_benchmark."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any, NamedTuple

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


class Case(NamedTuple):
    kind: str
    subject: str
    shape: str
    contestant: str  # for a peak, the number of cores


class Runs:
    """Each case's repetitions, as their counters and "seconds"."""

    def __init__(self, report: Mapping[str, Any]) -> None:
        self.context: Mapping[str, Any] = report["context"]
        self.repetitions: dict[Case, list[dict[str, float]]] = defaultdict(list)
        entries: Iterable[dict[str, Any]] = report["benchmarks"]
        for entry in sorted(entries, key=lambda entry: entry["family_index"]):
            if entry["run_type"] == "iteration":
                seconds = entry["real_time"] * SECONDS_IN[entry["time_unit"]]
                case = Case(*entry["run_name"].split("/")[:4])
                self.repetitions[case].append(entry | {"seconds": seconds})

    def cases(self, kind: str) -> list[Case]:
        return [case for case in self.repetitions if case.kind == kind]

    def values(self, case: Case, counter: str) -> list[float]:
        return [run[counter] for run in self.repetitions.get(case, []) if counter in run]

    def median(self, case: Case, counter: str) -> float:
        values = self.values(case, counter)
        if not values:
            raise LookupError(f"the run has no {counter} for {'/'.join(case)}")
        return median(values)

    def peak_flops(self, cores: str) -> float:
        return self.median(Case("peak", "multiply-add", "registers", cores), "FLOP/s")

    def peak_bandwidth(self, pattern: str, cores: str) -> float:
        return self.median(Case("peak", "read-modify-write", pattern, cores), "bytes/s")
