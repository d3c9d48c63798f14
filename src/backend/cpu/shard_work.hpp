#pragma once

#include "backend/backend.hpp"
#include "backend/cpu/prepared_batch.hpp"
#include "backend/cpu/work_split.hpp"

namespace sparsetrain::cpu {

/// Cuts each Op of the current batch into blocks, and runs the kernel for one.
struct ShardWork {
  const Kernels& kernels;
  const NetworkView& network;
  Purpose purpose;
  const PreparedBatch& batch;
  LossStats* row_stats;  ///< [shard rows]

  BlockGrid cut(Op step, Range rows, int threads) const;
  void run(Op step, Block block, float* scratch) const;

  /// What a layer's sums become: its outputs, or what its norm takes.
  Outputs sums_of(int index) const;

 private:
  Outputs outputs_of(int index) const;
  void finish_last_layer(Range rows) const;
};

}  // namespace sparsetrain::cpu
