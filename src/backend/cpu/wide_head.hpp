#pragma once

#include "backend/cpu/prepared_batch.hpp"
#include "base/thread_pool.hpp"

namespace sparsetrain::cpu {

/// Trains a WideLayer a block of columns at a time, so that its logits stay in cache. A softmax
/// needs all of a row's logits before any delta, so it works them out twice.
///
/// A task is a stripe of blocks, with sums of its own. The threads have no say in the stripes, so
/// they change no bit.
class WideHead {
 public:
  /// `scratch` has kScratchFloats for each of the pool's threads.
  WideHead(ThreadPool& pool, float* scratch) : pool_(pool), scratch_(scratch) {}

  /// The network outlives the pass.
  void begin_pass(const NetworkView& network);

  // As Backend has them.
  void sum_softmax(const PreparedBatch& batch);
  LossStats train(const PreparedBatch& batch);

 private:
  const WideLayer& wide() const { return network_->wide; }
  const Layer& layer() const { return network_->layers.back(); }

  /// Calls `body(stripe, columns, logits, thread)` for each block, in its stripe's order.
  template <class Body>
  void for_each_block(Index rows, const Body& body);
  void take_back(Index stripe, Range columns, const float* deltas, Index rows, float* scratch);
  void add_stripes(Index rows);
  Range stripe_columns(Index stripe) const;

  const Kernels& kernels_ = best_kernels();
  ThreadPool& pool_;
  float* scratch_;
  const NetworkView* network_ = nullptr;
  Index stripes_ = 0;
  Array<float> logits_;           ///< [threads, rows, a block's columns]
  Array<LossStats> row_stats_;    ///< [threads, rows]
  Array<LossStats> stats_;        ///< [stripes]
  Array<float> input_deltas_;     ///< [stripes, rows, inputs]
  Array<SoftmaxPart> softmaxes_;  ///< [stripes, rows], and then those of whole rows
};

}  // namespace sparsetrain::cpu
