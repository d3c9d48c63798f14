"""Each contestant's wall time from its start to its exit, training real data to a fixed score."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse

from benchmarks.common import processes
from benchmarks.common.command import NAME, Command
from benchmarks.common.interleave import interleave
from benchmarks.common.jobs import Job
from benchmarks.common.processes import ContestantFailed, Finished
from benchmarks.peers import peer_worker, peers
from benchmarks.peers.peers import Peer
from benchmarks.training.results import Results, TimeToTarget

FILES = ("x_train.npz", "y_train.npy", "x_test.npz", "y_test.npy")
MOST_EPOCHS = 10


def read_jobs(folder: Path, device: str) -> tuple[Job, Job]:
    """The training rows and the validation rows, with the command's default network."""
    data, labels, held_data, held_labels = (folder / name for name in FILES)
    rows, features = scipy.sparse.load_npz(data).shape
    classes = len(np.unique(np.load(labels)))
    job = Job(data, labels, rows, features, classes, (256,), 0.3, 128, device)
    return job, replace(job, data=held_data, labels=held_labels, rows=len(np.load(held_labels)))


def measure(
    command: Command,
    jobs: tuple[Job, Job],
    target: float,
    entrants: list[Peer],
    rounds: int,
    results: Results,
) -> None:
    job, validation = jobs
    data_set = job.data.resolve().parent.name

    def run_ours(epochs: int) -> Finished:
        held = ["--validation-data", validation.data, "--validation-labels", validation.labels]
        finished = command.train(job, epochs, *held, "--patience", MOST_EPOCHS)
        accuracies = [epoch["val_accuracy"] for epoch in finished.answer["epochs"]]
        return replace(finished, answer=accuracies)

    def run_peer(peer: Peer) -> Finished:
        line = peer_worker.command_line("train_to_target", peer, *jobs, target, MOST_EPOCHS)
        return processes.run(line, peers.environment(job))

    def turn(entry: TimeToTarget, run: Callable[[], Finished]) -> None:
        if entry.seconds and not entry.reached:
            return
        finished = run()
        entry.accuracies = finished.answer
        entry.seconds.append(finished.seconds)
        entry.peak_bytes = max(entry.peak_bytes, finished.peak_bytes)

    # The command cannot stop at a score, but it repeats itself exactly, so a trial finds the epoch.
    trial = run_ours(MOST_EPOCHS).answer
    if max(trial) < target:
        raise ContestantFailed(f"{MOST_EPOCHS} epochs reach {max(trial):.4f}, and not {target}")
    epochs = next(epoch for epoch, accuracy in enumerate(trial, 1) if accuracy >= target)

    entries = [TimeToTarget(data_set, NAME, target)]
    turns = {NAME: partial(turn, entries[0], partial(run_ours, epochs))}
    for peer in entrants:
        entries.append(TimeToTarget(data_set, peer.name, target, peer.note(job)))
        turns[peer.name] = partial(turn, entries[-1], partial(run_peer, peer))
    finished = interleave(data_set, turns, rounds, results.failures)
    if NAME in finished:
        results.time_to_target += [entry for entry in entries if entry.contestant in finished]
