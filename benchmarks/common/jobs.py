"""What every contestant is asked to train: some files, a network and a batch size."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import scipy.sparse

from benchmarks.common import workloads
from benchmarks.common.workloads import Problem, Workload

# The others need far higher rates than Adam for the loss to fall, which shows their work equal.
LEARNING_RATES = {"adam": 1e-3, "sgd": 0.5, "adagrad": 0.2, "rowwise_adagrad": 2e-3}


def load_rows(path: Path) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array(scipy.sparse.load_npz(path))


@dataclass(frozen=True)
class Job:
    data: Path
    labels: Path
    rows: int
    features: int
    classes: int
    hidden: tuple[int, ...]
    dropout: float
    batch_size: int
    device: str
    validates: bool = False  # Epochs are timed whole, with a tenth of the rows held out and scored.
    optimizer: str = "adam"

    @property
    def learning_rate(self) -> float:
        return LEARNING_RATES[self.optimizer]

    @property
    def multilabel(self) -> bool:
        return self.labels.suffix == ".npz"

    @property
    def outputs(self) -> int:
        return 1 if self.classes == 2 and not self.multilabel else self.classes

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return list(pairwise([self.features, *self.hidden, self.outputs]))

    @property
    def parameters(self) -> int:
        return sum((inputs + 1) * units for inputs, units in self.shapes)

    @property
    def is_mostly_table(self) -> bool:
        return self.features * self.hidden[0] >= 0.9 * self.parameters

    def load(self) -> Problem:
        x = load_rows(self.data)
        return x, load_rows(self.labels) if self.multilabel else np.load(self.labels)

    def on(self, problem: Problem, stem: Path) -> "Job":
        """The same network on other rows, which are saved under `stem`."""
        workloads.save_problem(stem, problem)
        rows, features = problem[0].shape
        data, labels = workloads.files(stem, self.multilabel)
        return replace(self, data=data, labels=labels, rows=rows, features=features)

    def on_first(self, rows: int, stem: Path) -> "Job":
        x, y = self.load()
        return self.on((x[:rows], y[:rows]), stem)


def workload_job(folder: Path, workload: Workload, device: str) -> Job:
    workloads.ensure(folder, workload)
    data, labels = workloads.files(folder / workload.name, workload.label_draws > 0)
    return Job(
        data=data,
        labels=labels,
        rows=workload.rows,
        features=workload.features,
        classes=workload.classes,
        hidden=workload.hidden,
        dropout=workload.dropout,
        batch_size=workload.batch_size,
        device=device,
    )
