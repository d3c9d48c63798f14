"""What a run measured, as it is kept in JSON. Tables and charts are drawn from this alone."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median


@dataclass
class Speed:
    """`reference_loss` is sparsetrain's, with the dropout that this contestant has."""

    contest: str
    contestant: str
    batch_size: int
    starting_loss: float
    loss: float
    reference_loss: float
    note: str = ""
    rows_a_second: list[float] = field(default_factory=list)
    peak_bytes: int = 0


@dataclass
class TimeToTarget:
    data_set: str
    contestant: str
    target: float
    note: str = ""
    accuracies: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def reached(self) -> bool:
        return max(self.accuracies, default=0) >= self.target


@dataclass
class Scaling:
    workload: str
    case: str
    baseline: str
    epoch_seconds: list[float]
    baseline_seconds: list[float]

    @property
    def time_ratio(self) -> float:
        return median(self.epoch_seconds) / median(self.baseline_seconds)


@dataclass
class Memory:
    workload: str
    validating: bool
    peak_bytes: int
    allowed_bytes: int
    flags: str = ""


@dataclass
class Results:
    machine: dict[str, str]
    speed: list[Speed] = field(default_factory=list)
    time_to_target: list[TimeToTarget] = field(default_factory=list)
    scaling: list[Scaling] = field(default_factory=list)
    memory: list[Memory] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def contests(self) -> dict[str, list[Speed]]:
        """The first of each contest is sparsetrain with its default flags."""
        grouped: dict[str, list[Speed]] = {}
        for speed in self.speed:
            grouped.setdefault(speed.contest, []).append(speed)
        return grouped

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        kinds = {"speed": Speed, "time_to_target": TimeToTarget}
        kinds |= {"scaling": Scaling, "memory": Memory}
        for name, kind in kinds.items():
            saved[name] = [kind(**row) for row in saved[name]]
        return Results(**saved)
