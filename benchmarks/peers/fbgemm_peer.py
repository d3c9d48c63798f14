"""The network in PyTorch, with FBGEMM's fused embedding table as TorchRec uses it."""

import numpy as np
import scipy.sparse
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as fused
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType

from benchmarks.peers import torch_peer
from benchmarks.peers.peers import EPSILON
from benchmarks.peers.torch_peer import Batch

OPTIMIZERS = {
    "adam": EmbOptimType.ADAM,
    "sgd": EmbOptimType.EXACT_SGD,
    "adagrad": EmbOptimType.EXACT_ADAGRAD,
    "rowwise_adagrad": EmbOptimType.EXACT_ROWWISE_ADAGRAD,
}
KERAS_ACCUMULATOR = 0.1


class Trainer(torch_peer.Trainer):
    def _optimizers(self, table: torch.Tensor, rest: Batch) -> list[torch.optim.Optimizer]:
        """The table's backward pass updates it."""
        job = self.job
        place = (fused.EmbeddingLocation.HOST, fused.ComputeDevice.CPU)
        if job.device == "cuda":
            place = (fused.EmbeddingLocation.DEVICE, fused.ComputeDevice.CUDA)
        self.table = fused.SplitTableBatchedEmbeddingBagsCodegen(
            [(*table.shape, *place)],
            optimizer=OPTIMIZERS[job.optimizer],
            learning_rate=job.learning_rate,
            eps=EPSILON,
            weights_precision=SparseType.FP16 if self.peer.half_table else SparseType.FP32,
            bounds_check_mode=fused.BoundsCheckMode.NONE,
        )
        (weights,) = self.table.split_embedding_weights()
        self.layers[0][0] = weights.copy_(table.detach())
        if job.optimizer == "adam":
            return [torch.optim.Adam(rest, job.learning_rate, fused=True)]
        if job.optimizer == "sgd":
            return [torch.optim.SGD(rest, job.learning_rate, fused=True)]
        start = KERAS_ACCUMULATOR if job.optimizer == "adagrad" else 0
        self.table.split_optimizer_states()[0][0].fill_(start)
        settings = {"initial_accumulator_value": start, "fused": job.device == "cpu"}
        return [torch.optim.Adagrad(rest, job.learning_rate, eps=EPSILON, **settings)]

    def _inputs(self, x: scipy.sparse.csr_array, length: int = 0) -> Batch:
        arrays = [x.indices.astype(np.int64), x.indptr.astype(np.int64), x.data]
        return [self._tensor(array) for array in arrays]

    def _first_sums(self, inputs: Batch) -> torch.Tensor:
        return self.layers[0][1] + self.table(*inputs)
