"""The network in Keras on JAX, with its compiled step called directly, which beats `fit`."""

from typing import Any

import jax
import keras
import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCOO
from numpy.typing import NDArray

from benchmarks.common.jobs import Job
from benchmarks.common.workloads import Problem
from benchmarks.peers.peers import EPSILON, Layers, Peer, classes_of, prepared_labels

Batch = tuple[Any, jax.Array]


def summed_sigmoid_loss(labels: jax.Array, logits: jax.Array) -> Any:
    """Of label lists."""
    chosen = keras.ops.take_along_axis(logits, labels.astype(np.int32), axis=1)
    return keras.ops.softplus(logits).sum(axis=1) - (chosen * (labels >= 0)).sum(axis=1)


def loss_of(job: Job) -> Any:
    if job.multilabel:
        return summed_sigmoid_loss
    losses = keras.losses
    loss = losses.BinaryCrossentropy if job.outputs == 1 else losses.SparseCategoricalCrossentropy
    return loss(from_logits=True)


def build_model(job: Job, peer: Peer, layers: Layers) -> keras.Model:
    model = keras.Sequential([keras.Input((job.features,), sparse=not peer.dense_input)])
    for width in job.hidden:
        model.add(keras.layers.Dense(width, "relu", kernel_initializer="zeros"))
        if job.dropout:
            model.add(keras.layers.Dropout(job.dropout, seed=len(model.layers)))
    model.add(keras.layers.Dense(job.outputs, kernel_initializer="zeros"))
    model.set_weights([array for layer in layers for array in layer])
    model.compile(keras.optimizers.Adam(job.learning_rate, epsilon=EPSILON), loss_of(job))
    model.optimizer.build(model.trainable_variables)
    return model


class Trainer:
    def __init__(self, job: Job, peer: Peer, layers: Layers) -> None:
        self.job, self.dense_input = job, peer.dense_input
        self.model = model = build_model(job, peer, layers)
        groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
        self.state = [[variable.value for variable in group] for group in groups]
        self.step = jax.jit(model.train_step, donate_argnums=0)
        self.call = jax.jit(model.stateless_call)

    def prepare(self, batches: list[Problem]) -> list[Batch]:
        # Each new shape is compiled anew, so zeros pad the batches to one.
        length = max(x.nnz for x, _ in batches)
        return [
            (self._input(x, length), jax.device_put(y))
            for (x, _), y in zip(batches, prepared_labels(self.job, batches), strict=True)
        ]

    def train(self, batches: list[Batch]) -> float:
        totals = [jax.device_put(np.float32(0)) for _ in self.model.metrics_variables]
        state = (*self.state, totals)
        for batch in batches:
            logs, state = self.step(state, batch)
        *self.state, _ = jax.block_until_ready(state)
        return float(logs["loss"])

    def warm_up(self, batches: list[Batch]) -> None:
        self.train(batches)

    def classify(self, x: scipy.sparse.csr_array) -> NDArray[np.intp]:
        logits, _ = self.call(*self.state[:2], self._input(x, x.nnz))
        return classes_of(np.asarray(logits))

    def _input(self, x: scipy.sparse.csr_array, length: int) -> Any:
        if self.dense_input:
            return jax.device_put(x.toarray())
        padding = (0, length - x.nnz)
        places = np.stack([np.pad(axis, padding) for axis in x.tocoo().coords], axis=1)
        return BCOO(jax.device_put((np.pad(x.data, padding), places)), shape=x.shape)
