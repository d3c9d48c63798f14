"""The network in PyTorch."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch.nn import functional

from benchmarks.common.jobs import Job
from benchmarks.common.workloads import Problem
from benchmarks.peers.peers import EPSILON, Layers, Peer, classes_of, prepared_labels

Batch = list[torch.Tensor]
Step = Callable[[Batch], torch.Tensor]


class Trainer:
    def __init__(self, job: Job, peer: Peer, layers: Layers) -> None:
        # Threads inherit this, so it has to come before the first of them starts.
        torch.set_flush_denormal(True)
        torch.manual_seed(0)
        self.job, self.peer = job, peer
        if peer.onednn:
            layers = [layers[0], *((weight.T.copy(), bias) for weight, bias in layers[1:])]
        self.layers = [
            [self._tensor(array).requires_grad_() for array in layer] for layer in layers
        ]
        table, *rest = (tensor for layer in self.layers for tensor in layer)
        is_lazy = peer.sparse_adam and peer.graph
        self.lazy = LazyAdam(table, job.learning_rate) if is_lazy else None
        self.optimizers = self._optimizers(table, rest)
        self.least_loss = float("inf")
        self.best: list[torch.Tensor] = []
        self.steps = 0
        self.step: Step = self._eager_step

    def _optimizers(self, table: torch.Tensor, rest: Batch) -> list[torch.optim.Optimizer]:
        """The first is that of the dense layers."""
        rate, peer = self.job.learning_rate, self.peer
        dense = rest if peer.sparse_adam else [table, *rest]
        adam = torch.optim.Adam(dense, rate, fused=True, capturable=peer.graph)
        if peer.sparse_adam and not self.lazy:
            return [adam, torch.optim.SparseAdam([table], rate, eps=EPSILON)]
        return [adam]

    def prepare(self, batches: list[Problem]) -> list[Batch]:
        # A graph needs one shape, so zeros pad the last row.
        length = max(x.nnz for x, _ in batches) if self.peer.graph else 0
        label_type = np.float32 if self.job.outputs == 1 else np.int64
        prepared = [
            [self._tensor(y.astype(label_type)), *self._inputs(x, length)]
            for (x, _), y in zip(batches, prepared_labels(self.job, batches), strict=True)
        ]
        if self.lazy:
            self.lazy.list_touched_rows(prepared)
        return prepared

    def train(self, batches: list[Batch]) -> float:
        return float(sum(self.step(batch) for batch in batches)) / len(batches)

    def warm_up(self, batches: list[Batch]) -> None:
        if self.peer.graph:
            self.step = as_graph(self._eager_step, batches)
        self.train(batches)

    def validate(self, batches: list[Batch]) -> None:
        with torch.no_grad():
            scores = sum(
                self._scores(labels, self._logits(inputs, 0)) for labels, *inputs in batches
            )
            loss = float(torch.as_tensor(scores)[0])
            if loss < self.least_loss:
                self.least_loss = loss
                self.best = [tensor.clone() for layer in self.layers for tensor in layer]

    def _scores(self, labels: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """The loss, and the right rows or the labels among the 20 best."""
        if self.job.multilabel:
            loss = summed_sigmoid(logits, labels)
            right = logits.topk(20).indices[:, :, None] == labels[:, None, :]
        elif self.job.outputs == 1:
            loss = functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
            right = (logits > 0) == (labels > 0.5)
        else:
            loss = functional.cross_entropy(logits, labels[:, 0], reduction="sum")
            right = logits.argmax(1) == labels[:, 0]
        return torch.stack([loss, right.sum().float()])

    def classify(self, x: scipy.sparse.csr_array) -> NDArray[np.intp]:
        with torch.no_grad():
            return classes_of(self._logits(self._inputs(x), dropout=0).cpu().numpy())

    def _tensor(self, array: NDArray[np.generic]) -> torch.Tensor:
        return torch.from_numpy(array).to(self.job.device)

    def _inputs(self, x: scipy.sparse.csr_array, length: int = 0) -> Batch:
        if self.peer.dense_input:
            return [self._tensor(x.toarray())]
        padding = (0, max(length - x.nnz, 0))
        arrays = [np.pad(x.indices, padding), x.indptr[:-1], np.pad(x.data, padding)]
        return [self._tensor(array) for array in arrays]

    def _first_sums(self, inputs: Batch) -> torch.Tensor:
        table, bias = self.layers[0]
        if self.peer.dense_input:
            return torch.addmm(bias, inputs[0], table)
        columns, offsets, values, *touched = inputs
        sparse = self.peer.sparse_adam and not self.lazy
        if self.lazy and touched:
            table = self.lazy.gather(*touched)
        return bias + functional.embedding_bag(
            columns, table, offsets, mode="sum", sparse=sparse, per_sample_weights=values
        )

    def _logits(self, inputs: Batch, dropout: float) -> torch.Tensor:
        units = self._first_sums(inputs)
        for weight, bias in self.layers[1:]:
            units = functional.dropout(units.relu_(), dropout)
            if self.peer.onednn:
                units = functional.linear(units.to_mkldnn(), weight, bias).to_dense()
            else:
                units = torch.addmm(bias, units, weight)
        return units

    def _eager_step(self, batch: Batch) -> torch.Tensor:
        labels, *inputs = batch
        logits = self._logits(inputs, self.job.dropout)
        if self.job.multilabel:
            loss = backward_summed_sigmoid(logits, labels)
        else:
            if self.job.outputs == 1:
                loss = functional.binary_cross_entropy_with_logits(logits, labels)
            else:
                loss = functional.cross_entropy(logits, labels[:, 0])
            loss.backward()
        # PyTorch adds epsilon after the bias correction; this makes its Adam the others'.
        self.steps += 1
        if "betas" in (settings := self.optimizers[0].param_groups[0]):
            settings["eps"] = EPSILON / (1 - settings["betas"][1] ** self.steps) ** 0.5
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        if self.lazy:
            self.lazy.step()
        return loss.detach()


class LazyAdam:
    """SparseAdam in tensors of fixed shape, which a graph can replay. As FBGEMM's Adam does, it
    updates the touched rows alone. Those are listed ahead of time, which spares it the sort."""

    def __init__(self, table: torch.Tensor, rate: float) -> None:
        self.table, self.rate = table.detach(), rate
        self.firsts, self.seconds = torch.zeros_like(self.table), torch.zeros_like(self.table)
        self.steps = torch.zeros((), device=table.device)

    @staticmethod
    def list_touched_rows(batches: list[Batch]) -> None:
        """Adds each batch's rows of the table to it, and makes its columns places among those. The
        lists are padded with their last row, and `places` says which entry each one repeats."""
        lists = [batch[1].unique(return_inverse=True) for batch in batches]
        length = max(len(ids) for ids, _ in lists)
        for batch, (ids, columns) in zip(batches, lists, strict=True):
            places = torch.arange(length, device=ids.device).clamp(max=len(ids) - 1)
            batch[1] = columns.to(batch[2].dtype)
            batch += [ids[places].long(), places]

    def gather(self, ids: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        self.ids, self.places = ids, places
        self.rows = self.table[ids].requires_grad_()
        return self.rows

    def step(self, beta1: float = 0.9, beta2: float = 0.999) -> None:
        gradients = self.rows.grad[self.places]
        self.steps += 1
        size = self.rate * (1 - beta2**self.steps).sqrt() / (1 - beta1**self.steps)
        firsts = self.firsts[self.ids].lerp_(gradients, 1 - beta1)
        seconds = self.seconds[self.ids].lerp_(gradients.square_(), 1 - beta2)
        self.firsts.index_copy_(0, self.ids, firsts)
        self.seconds.index_copy_(0, self.ids, seconds)
        rows = self.rows.detach().addcdiv_(firsts.mul_(-size), seconds.sqrt_().add_(EPSILON))
        self.table.index_copy_(0, self.ids, rows)


def summed_sigmoid(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The loss of label lists, summed over the rows."""
    # On a CPU this takes a fifth of the time of softplus(), whose log1p is slow.
    of_labels = logits.gather(1, labels.clamp(min=0)) * (labels >= 0)
    return -logits.neg().sigmoid_().log_().sum() - of_labels.sum()


def backward_summed_sigmoid(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The mean loss. Its deltas are made in place, in fewer passes than autograd's."""
    values, real, places = logits.detach(), (labels >= 0).float(), labels.clamp(min=0)
    loss = summed_sigmoid(values, labels)
    logits.backward(values.sigmoid_().scatter_add_(1, places, -real).div_(len(labels)))
    return loss / len(labels)


def as_graph(step: Step, examples: list[Batch]) -> Step:
    fixed = [tensor.clone() for tensor in examples[0]]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for example in examples:
            step(example)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(fixed)

    def replay(batch: Batch) -> torch.Tensor:
        for target, source in zip(fixed, batch, strict=True):
            target.copy_(source)
        graph.replay()
        return loss

    return replay
