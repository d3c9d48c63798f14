"""Rows per second, peak memory and the equal-work loss of every contestant on one workload."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from benchmarks.common.command import BF16_TABLE, NAME, NO_VALIDATION, Command
from benchmarks.common.interleave import interleave, noting_failure
from benchmarks.common.jobs import Job
from benchmarks.peers import peer_worker, peers
from benchmarks.peers.peers import Peer
from benchmarks.peers.resident_peer import ResidentPeer
from benchmarks.training import equal_work
from benchmarks.training.results import Results, Speed

# A GPU's epochs are short beside the process's start.
TIMED_EPOCHS = {"cpu": 1, "cuda": 5}


@dataclass
class Contest:
    title: str
    job: Job
    plan: equal_work.Plan
    command: Command
    round_seconds: float

    def __post_init__(self) -> None:
        self.start = self.command.scratch / "start.safetensors"
        rows = self.plan.batches * self.job.batch_size
        self.first_rows = self.job.on_first(rows, self.command.scratch / "first")

    def run(self, entrants: list[Peer], rounds: int, results: Results) -> None:
        self.command.train(self.first_rows, 0, *NO_VALIDATION, keep=self.start)
        starting_loss = self.command.loss(self.first_rows, self.start)
        reference = self._our_loss(self.job.dropout, [])
        speeds: dict[str, Speed] = {}
        turns: dict[str, Callable[[], None]] = {}

        def enter(name: str, loss: float, reference: float, checked: bool, note: str = "") -> Speed:
            speeds[name] = Speed(
                self.title, name, self.job.batch_size, starting_loss, loss, reference, note
            )
            if checked and (complaint := equal_work.complaint(loss, reference, starting_loss)):
                results.failures.append(f"{self.title}, {name}: {complaint}")
            return speeds[name]

        for name, flags in self._our_flags().items():
            loss = self._our_loss(self.job.dropout, flags) if flags else reference
            turns[name] = partial(self._our_turn, enter(name, loss, reference, True), flags)

        with ExitStack() as stack:
            residents = {p: stack.enter_context(closing(self._launch(p))) for p in entrants}
            for peer, resident in residents.items():
                with noting_failure(results.failures, f"{self.title}, {peer.name}"):
                    loss, note = resident.ask(), peer.note(self.job)
                    theirs = self._our_loss(0, []) if peer.lacks_dropout(self.job) else reference
                    speed = enter(peer.name, loss, theirs, not peer.sparse_adam, note)
                    turns[peer.name] = partial(self._peer_turn, speed, resident)
            finished = interleave(self.title, turns, rounds, results.failures)
        if NAME in finished:
            results.speed += [speed for name, speed in speeds.items() if name in finished]

    def _our_flags(self) -> dict[str, list[str]]:
        flags: dict[str, list[str]] = {NAME: []}
        if self.job.is_mostly_table and self.job.optimizer in ("adam", "rowwise_adagrad"):
            flags[f"{NAME}, bf16 table"] = list(BF16_TABLE)
        if self.job.device == "cuda":
            flags[f"{NAME}, cuSPARSE"] = ["--sparse-kernels", "cusparse"]
            if (count := len(self.command.gpus())) > 1:
                flags[f"{NAME}, {count} GPUs"] = ["--gpus", str(count)]
        return flags

    def _launch(self, peer: Peer) -> ResidentPeer:
        line = peer_worker.command_line("serve_rounds", peer, self.job, self.start, self.plan)
        return ResidentPeer(line, peers.environment(self.job))

    def _our_loss(self, dropout: float, flags: list[str]) -> float:
        job = replace(self.first_rows, dropout=dropout)
        in_order = ["--init", self.start, "--no-shuffle", *NO_VALIDATION, *flags]
        seeds = range(equal_work.DROPOUT_SEEDS if dropout else 1)
        runs = [self.command.train(job, self.plan.passes, *in_order, "--seed", s) for s in seeds]
        return fmean(run.answer["epochs"][-1]["loss"] for run in runs)

    def _our_turn(self, speed: Speed, flags: list[str]) -> None:
        seconds, peak = self.command.time_epoch(self.job, TIMED_EPOCHS[self.job.device], *flags)
        speed.rows_a_second.append(self.job.rows / seconds)
        speed.peak_bytes = max(speed.peak_bytes, peak)

    def _peer_turn(self, speed: Speed, resident: ResidentPeer) -> None:
        speed.rows_a_second.append(resident.ask(str(self.round_seconds)))
        speed.peak_bytes = resident.peak_bytes()
