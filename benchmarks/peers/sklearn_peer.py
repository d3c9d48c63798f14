"""The network in scikit-learn, in float32. It has no dropout."""

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier

from benchmarks.common.jobs import Job
from benchmarks.common.workloads import Problem
from benchmarks.peers.peers import EPSILON, Layers, Peer


class Trainer:
    def __init__(self, job: Job, peer: Peer, layers: Layers) -> None:
        self.classes = np.arange(job.classes)
        self.model = MLPClassifier(
            job.hidden,
            alpha=0,
            batch_size=job.batch_size,
            learning_rate_init=job.learning_rate,
            epsilon=EPSILON,
            shuffle=False,
        )
        # There is no public way to give starting weights.
        self.model._init_coef = lambda *_: layers.pop(0)

    def prepare(self, batches: list[Problem]) -> list[Problem]:
        return batches

    def train(self, batches: list[Problem]) -> float:
        # Each call checks every weight, so joining the batches costs less than a call for each.
        x, y = zip(*batches, strict=True)
        labels = scipy.sparse.vstack(y) if scipy.sparse.issparse(y[0]) else np.concatenate(y)
        self.model.partial_fit(scipy.sparse.vstack(x), labels, classes=self.classes)
        return float(self.model.loss_)

    def warm_up(self, batches: list[Problem]) -> None:
        """Nothing is compiled or cached."""

    def classify(self, x: scipy.sparse.csr_array) -> NDArray[np.intp]:
        return np.asarray(self.model.predict(x), np.intp)
