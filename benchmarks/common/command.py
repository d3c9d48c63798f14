"""Drives the sparsetrain command."""

import statistics
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from benchmarks.common import processes
from benchmarks.common.jobs import Job
from benchmarks.common.processes import Finished

NAME = "sparsetrain"
BF16_TABLE = ("--table-precision", "bf16")
NO_VALIDATION = ("--validation-split", "0")


@dataclass(frozen=True)
class Command:
    program: Path
    scratch: Path
    launcher: tuple[str, ...] = ()

    def train(self, job: Job, epochs: int, *flags: object, keep: Path | None = None) -> Finished:
        """The model is thrown away, unless `keep` names its place."""
        model = self.scratch / "model.safetensors"
        network = ["--hidden", ",".join(map(str, job.hidden)), "--dropout", job.dropout]
        # As the peers: a constant rate, and no penalty.
        optimizer = ["--optimizer", job.optimizer, "--lr", job.learning_rate, "--scale", "none"]
        run = [*optimizer, "--batch-size", job.batch_size, "--epochs", epochs, *flags]
        finished = self._run("train", job, model, *network, *run)
        if keep:
            model.rename(keep)
        else:
            model.unlink()
        return finished

    def gpus(self) -> list[str]:
        found = processes.run([self.program, "devices", "--json"]).answer["gpus"]
        return [gpu["name"] for gpu in found if not gpu["problem"]]

    def loss(self, job: Job, model: Path) -> float:
        return float(self._run("evaluate", job, model).answer["loss"])

    def time_epoch(self, job: Job, epochs: int, *flags: object) -> tuple[float, int]:
        """The median seconds of whole shuffled epochs after one to warm up, and the peak bytes."""
        if job.validates:
            # From one epoch's line to the next, so that all that lies between epochs counts.
            finished = self.train(job, 1 + epochs, "--patience", 1 + epochs, *flags)
            ends = [when for when, line in finished.messages if line.startswith("epoch ")]
            return statistics.median(b - a for a, b in pairwise(ends)), finished.peak_bytes
        finished = self.train(job, 1 + epochs, *NO_VALIDATION, *flags)
        timed = finished.answer["epochs"][1:]
        return statistics.median(epoch["seconds"] for epoch in timed), finished.peak_bytes

    def _run(self, action: str, job: Job, model: Path, *flags: object) -> Finished:
        files = ["--data", job.data, "--labels", job.labels, "--model", model]
        common = ["--device", job.device, "--json"]
        return processes.run([*self.launcher, self.program, action, *files, *common, *flags])
