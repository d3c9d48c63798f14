"""The peers' set-ups, and what each one's trainer must offer."""

import os
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from benchmarks.common.jobs import Job
from benchmarks.common.workloads import Problem

EPSILON = 1e-7
MOST_DENSE_FEATURES = 10_000
FUSED_OPTIMIZERS = ("sgd", "adagrad", "rowwise_adagrad")  # FBGEMM's, on any device
# Huge pages, and no trip to the kernel for each step's table-sized temporaries.
TUNABLES = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=68719476736"

Layers = list[tuple[NDArray[np.float32], NDArray[np.float32]]]


@dataclass(frozen=True)
class Peer:
    library: str
    name: str
    dense_input: bool = False
    sparse_adam: bool = False
    graph: bool = False
    onednn: bool = False
    has_dropout: bool = True
    devices: tuple[str, ...] = ("cpu", "cuda")
    optimizers: tuple[str, ...] = ("adam",)
    half_table: bool = False

    def suits(self, job: Job) -> bool:
        fits = job.features <= MOST_DENSE_FEATURES or not self.dense_input
        # Where the table is nearly all of the network, the dense products hardly count.
        matters = not (job.is_mostly_table and self.onednn)
        can_validate = self.library in ("torch", "fbgemm") or not job.validates
        can_run = job.device in self.devices and job.optimizer in self.optimizers
        return fits and matters and can_validate and can_run

    def lacks_dropout(self, job: Job) -> bool:
        return job.dropout > 0 and not self.has_dropout

    def note(self, job: Job) -> str:
        if self.sparse_adam:
            return "another optimizer"
        return "no dropout" if self.lacks_dropout(job) else ""


PEERS = (
    Peer("torch", "PyTorch, fused Adam"),
    Peer("torch", "PyTorch, fused Adam, dense input", dense_input=True),
    Peer("torch", "PyTorch, fused Adam, oneDNN", onednn=True, devices=("cpu",)),
    Peer("torch", "PyTorch, SparseAdam", sparse_adam=True),
    Peer("torch", "PyTorch, CUDA graph", graph=True, devices=("cuda",)),
    Peer(
        "torch", "PyTorch, CUDA graph, lazy Adam", sparse_adam=True, graph=True, devices=("cuda",)
    ),
    Peer(
        "torch", "PyTorch, CUDA graph, dense input", dense_input=True, graph=True, devices=("cuda",)
    ),
    Peer("fbgemm", "FBGEMM", optimizers=FUSED_OPTIMIZERS),
    Peer("fbgemm", "FBGEMM, fp16 table", optimizers=("rowwise_adagrad",), half_table=True),
    Peer("fbgemm", "FBGEMM, lazy Adam", sparse_adam=True, devices=("cuda",)),
    Peer("keras", "Keras on JAX"),
    Peer("keras", "Keras on JAX, dense input", dense_input=True),
    Peer("sklearn", "scikit-learn", has_dropout=False, devices=("cpu",)),
)
LIBRARIES = list(dict.fromkeys(peer.library for peer in PEERS))


def environment(job: Job) -> dict[str, str]:
    """A variable that is already set wins, so that other tunings can be tried."""
    return {
        "GLIBC_TUNABLES": TUNABLES,
        "KERAS_BACKEND": "jax",
        "JAX_PLATFORMS": job.device,
        # JAX would otherwise claim most of a GPU that the other contestants share.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        **os.environ,
    }


class Trainer(Protocol):
    """LIBRARY_peer.py has a class of this name, made from a Job, a Peer and its Layers."""

    def prepare(self, batches: list[Problem]) -> list[Any]:
        """Puts batches of one size into the library's own form, on its device."""

    def train(self, batches: list[Any]) -> float:
        """Takes a step on each batch, and returns their mean loss once all are done."""

    def warm_up(self, batches: list[Any]) -> None:
        """Readies the fastest form of the step."""

    def classify(self, x: scipy.sparse.csr_array) -> NDArray[np.intp]: ...


class Validator(Trainer, Protocol):
    def validate(self, batches: list[Any]) -> None:
        """Works out the loss and the default metrics, and copies the best weights so far."""


def label_lists(y: scipy.sparse.csr_array, length: int) -> NDArray[np.int32]:
    """[rows, length] Each row's labels, and then -1. No peer is made to read dense targets."""
    lists = np.full((y.shape[0], length), -1, np.int32)
    lists[np.arange(length) < np.diff(y.indptr)[:, None]] = y.indices
    return lists


def prepared_labels(job: Job, batches: list[Problem]) -> list[NDArray[np.int32]]:
    """For each batch, an array of one shape: a column of classes, or label_lists()."""
    if not job.multilabel:
        return [y[:, None].astype(np.int32) for _, y in batches]
    length = max(np.diff(y.indptr).max() for _, y in batches)
    return [label_lists(y, length) for _, y in batches]


def classes_of(logits: NDArray[np.float32]) -> NDArray[np.intp]:
    return np.asarray(logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(axis=1), np.intp)
