#pragma once

#include "backend/cuda/layer_stack.hpp"

namespace sparsetrain::cuda {

/// Trains a replica's columns of a WideLayer. Their gradients and update go on the queue's branch.
class WideHead {
 public:
  WideHead(Queue& queue, const LayerStack& layers) : queue_(queue), layers_(layers) {}

  /// `batch` is whichever is current. It and the network outlive the pass.
  void begin_pass(const NetworkView& network, const Batch& batch);

  // As Backend has them.
  void sum_softmax() const;
  void train() const;

  /// Waits for the pass.
  LossStats stats() const { return total_stats(queue_, row_stats_, wide().rows); }

 private:
  const WideLayer& wide() const { return network_->wide; }
  const Layer& layer() const { return network_->layers.back(); }
  RowTable weights() const { return layer().weights.columns(wide().columns); }
  RowTable bias() const { return layer().bias.columns(wide().columns); }
  Blas::Operand inputs_operand() const {
    return operand_of(wide().inputs, layer().inputs(), inputs_);
  }
  Blas::Operand weights_operand() const {
    return operand_of(weights().weights, weights().stride, weights_);
  }
  Logits logits() const;
  void forward() const;

  Queue& queue_;
  const LayerStack& layers_;
  const NetworkView* network_ = nullptr;
  const Batch* batch_ = nullptr;
  Precision format_ = Precision::kFp32;

  DeviceBuffer memory_;
  LossStats* row_stats_ = nullptr;
  BiasGradient* bias_gradient_ = nullptr;
  Rounded inputs_;
  Rounded weights_;
  Rounded deltas_;
};

}  // namespace sparsetrain::cuda
