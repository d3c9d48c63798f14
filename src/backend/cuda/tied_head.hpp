#pragma once

#include "backend/cuda/layer_stack.hpp"

namespace sparsetrain::cuda {

/// What a tied model in training has in place of a LayerStack.
class TiedHead {
 public:
  /// `blas` is that of the queue's main stream.
  TiedHead(Queue& queue, const Blas& blas) : queue_(queue), blas_(blas) {}

  /// The network outlives the pass.
  void begin_pass(const NetworkView& network);

  /// Backend::contrast().
  void contrast() const;

  /// Waits for the pass.
  LossStats stats() const { return total_stats(queue_, row_stats_, step().own.size()); }

 private:
  const TiedStep& step() const { return network_->tied.step; }

  /// Rounds the matrix into `copy`, where the precision has one.
  Blas::Operand operand(float* values, Index rows, Index width, const Rounded& copy) const;

  Queue& queue_;
  const Blas& blas_;
  const NetworkView* network_ = nullptr;
  Precision format_ = Precision::kFp32;

  DeviceBuffer memory_;
  Rounded negatives_;
  Rounded users_;
  Rounded logits_;
  LossStats* row_stats_ = nullptr;
  BiasGradient* bias_gradient_ = nullptr;
};

}  // namespace sparsetrain::cuda
