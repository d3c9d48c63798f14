"""The benchmarks' lazy Adam, which a graph can replay, is PyTorch's own SparseAdam."""

import numpy as np
import pytest

from benchmarks.common import workloads
from benchmarks.common.jobs import workload_job
from benchmarks.peers.peer_worker import he_normal_layers, make_trainer, whole_batches
from benchmarks.peers.peers import Peer

pytest.importorskip("torch")


@pytest.mark.filterwarnings("ignore:.*[Ss]parse.*:UserWarning")
def test_lazy_adam_takes_sparse_adams_steps(tmp_path):
    workload = workloads.Workload("w", 80, 300, 6, 1, (8,), 0, 3, 10)
    job = workload_job(tmp_path, workload, "cpu")
    tables = []
    for graph in [False, True]:
        layers = he_normal_layers(job, np.random.default_rng(0))
        start = layers[0][0].copy()
        trainer = make_trainer(Peer("torch", "", sparse_adam=True, graph=graph), job, layers)
        trainer.adam.param_groups[0]["capturable"] = False
        trainer.train(trainer.prepare(whole_batches(job.load(), job.batch_size)))
        tables.append(trainer.layers[0][0].detach().numpy() - start)
    assert np.abs(tables[0]).max() > 1e-3
    np.testing.assert_allclose(*tables, atol=1e-6)
