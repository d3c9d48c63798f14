"""The program that each peer runs in. It prints its answers as lines of JSON."""

import importlib
import json
import pickle
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from typing import cast

import numpy as np
from safetensors.numpy import load_file

from benchmarks.common.jobs import Job
from benchmarks.common.workloads import Problem
from benchmarks.peers.peers import Layers, Peer, Trainer, Validator
from benchmarks.training.equal_work import Plan

LEAST_STEPS = 3


def make_trainer(peer: Peer, job: Job, layers: Layers) -> Trainer:
    trainer: Trainer = importlib.import_module(f"benchmarks.peers.{peer.library}_peer").Trainer(
        job, peer, layers
    )
    return trainer


def saved_layers(model: Path) -> Layers:
    tensors = load_file(model)
    count = len(tensors) // 2
    return [(tensors[f"layers.{i}.weight"], tensors[f"layers.{i}.bias"]) for i in range(count)]


def he_normal_layers(job: Job, random: np.random.Generator) -> Layers:
    return [
        (
            random.standard_normal((inputs, units), np.float32) * (2 / inputs) ** 0.5,
            np.zeros(units, np.float32),
        )
        for inputs, units in job.shapes
    ]


def whole_batches(problem: Problem, size: int) -> list[Problem]:
    x, y = problem
    return [(x[i : i + size], y[i : i + size]) for i in range(0, x.shape[0] - size + 1, size)]


def timed(trainer: Trainer, batches: list[object]) -> tuple[float, float]:
    """The mean loss, and the steps per second."""
    began = time.perf_counter()
    loss = trainer.train(batches)
    return loss, len(batches) / (time.perf_counter() - began)


def answer(value: object) -> None:
    print(json.dumps(value), flush=True)


def serve_rounds(peer: Peer, job: Job, start: Path, plan: Plan) -> None:
    """Answers the first line of input with the loss of the equal-work plan. For each later line,
    it trains for about that many seconds and answers with its rows per second."""
    trainer = make_trainer(peer, job, saved_layers(start))
    problem = job.load()
    batches = trainer.prepare(whole_batches(problem, job.batch_size))
    # Peers may load side by side, but their spinning threads would slow each other's training.
    input()
    for _ in range(plan.passes):
        loss, steps_a_second = timed(trainer, batches[: plan.batches])
    trainer.warm_up(batches[:LEAST_STEPS])
    answer(loss)
    if job.validates:
        return serve_epochs(cast(Validator, trainer), job, problem, batches)

    upcoming = cycle(batches)
    for line in sys.stdin:
        steps = max(LEAST_STEPS, round(float(line) * steps_a_second))
        _, steps_a_second = timed(trainer, list(islice(upcoming, steps)))
        answer(steps_a_second * job.batch_size)


def serve_epochs(trainer: Validator, job: Job, problem: Problem, batches: list[object]) -> None:
    """For each line of input, trains on nine tenths of the batches and validates on the other rows,
    in large batches. It answers with the rows per second of both, after an epoch to warm up."""
    training = batches[: len(batches) * 9 // 10]
    x, y = (part[len(training) * job.batch_size :] for part in problem)
    size = min(x.shape[0], 2**25 // job.outputs)
    held = trainer.prepare([(x[i : i + size], y[i : i + size]) for i in range(0, x.shape[0], size)])
    for turn, _ in enumerate(sys.stdin):
        for _ in range(1 if turn else 2):
            began = time.perf_counter()
            trainer.train(training)
            trainer.validate(held)
        answer(job.rows / (time.perf_counter() - began))


def train_to_target(peer: Peer, job: Job, validation: Job, target: float, most_epochs: int) -> None:
    """Answers with each epoch's validation accuracy. The rows are shuffled into batches once, and
    only the batches' order changes, which spares the peer work that sparsetrain does."""
    random = np.random.default_rng(0)
    trainer = make_trainer(peer, job, he_normal_layers(job, random))
    (x, labels), (held_x, held_labels) = job.load(), validation.load()
    classes, y = np.unique(labels, return_inverse=True)
    order = random.permutation(job.rows)
    batches = trainer.prepare(whole_batches((x[order], y[order]), job.batch_size))
    accuracies: list[float] = []
    while len(accuracies) < most_epochs and max(accuracies, default=0) < target:
        trainer.train([batches[i] for i in random.permutation(len(batches))])
        accuracies.append(float(np.mean(classes[trainer.classify(held_x)] == held_labels)))
    answer(accuracies)


def command_line(task: str, *arguments: object) -> list[str]:
    """The command that calls the function of this file named `task` in a process of its own."""
    return [sys.executable, __file__, task, pickle.dumps(arguments).hex()]


if __name__ == "__main__":
    globals()[sys.argv[1]](*pickle.loads(bytes.fromhex(sys.argv[2])))
