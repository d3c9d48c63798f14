#pragma once

#include <vector>

#include "backend/backend.hpp"
#include "backend/cuda/blas.hpp"

namespace sparsetrain::cuda {

/// The copy, if there is one.
Blas::Operand operand_of(const float* values, Index stride, const Rounded& copy);

/// Room for a copy of a matrix.
Rounded take_rounded(Arena& arena, Index rows, Index width, Precision precision, Precision format);

// Of the tallies that the device keeps for each of a shard's rows.
void clear_stats(const Queue& queue, LossStats* row_stats, Index rows);
LossStats total_stats(const Queue& queue, const LossStats* row_stats, Index rows);

/// Takes a shard from the first layer's sums to the loss and back, and gives the dense gradients.
///
/// A layer's weight gradient starts on the queue's branch as soon as its deltas are known, so the
/// chain of launches that leads to the table's update holds none of them.
///
/// Under a lower precision, the kernel that writes a layer's outputs or deltas also writes the
/// rounded copy that the products read. Weights are rounded once a step, or once a scoring pass.
class LayerStack {
 public:
  explicit LayerStack(Queue& queue)
      : queue_(queue), blas_(queue, queue.stream()), branch_blas_(queue, queue.branch_stream()) {}

  /// `batch` is whichever is current. It and the network outlive the pass.
  void begin_pass(const NetworkView& network, const Pass& pass, const Batch& batch);

  /// Where a layer's sums go: to its outputs or, where it has a norm, no further than that.
  Outputs after_sums(int index) const;

  void run(Op step) const;
  void column_sums(int index, Direction direction) const;
  void merge_columns(int index, Direction direction) const;

  /// Adds those of the vectors to the matrices', which are under way. It runs on the branch.
  void store_gradients() const;

  // Of sampled softmax.
  void gather_outputs() const;
  void update_outputs() const;

  /// Waits for the pass.
  LossStats stats() const { return total_stats(queue_, row_stats_, rows()); }

  const Blas& blas() const { return blas_; }
  const Blas& branch_blas() const { return branch_blas_; }

 private:
  /// Rounded operands of a layer's products.
  struct Copies {
    Rounded weights;
    Rounded outputs;
    Rounded deltas;
  };

  Launch launch() const { return queue_.launch(); }
  const Layer& layer_at(int index) const { return network_->layers[index]; }
  int last() const { return network_->layer_count() - 1; }
  std::int32_t rows() const { return batch_->shard_rows; }
  bool training() const { return purpose_ == Purpose::kTrain; }

  /// A WideLayer is left to its head.
  int last_taken() const { return last() - int{training() && network_->wide.exists()}; }

  /// Whether the loss kernel also does the last layer's products.
  bool fuses_last_layer() const;

  /// Whether it also finishes this layer's outputs.
  bool is_finished_by_loss(int index) const;

  void list_bias_gradients();
  void lay_out_copies(Arena& arena);
  void round_weights(int index) const;

  Blas::Operand inputs_operand(int index) const;
  Blas::Operand weights_operand(int index) const;
  Blas::Operand deltas_operand(int index) const;
  Outputs outputs_of(int index) const;
  Deltas deltas_of(int index) const { return {layer_at(index).deltas, copies_[index].deltas}; }
  Deltas deltas_into(int index) const;  ///< where the layer after it sends them
  Normed norm_of(int index) const;
  SampledRows sampled_rows() const;

  void scale_users() const;
  void forward(int index) const;
  void finish_logits() const;
  void backward(int index) const;
  void store_weight_gradient(int index) const;

  Queue& queue_;
  Blas blas_;
  Blas branch_blas_;
  const NetworkView* network_ = nullptr;
  const Batch* batch_ = nullptr;
  Purpose purpose_ = Purpose::kTrain;
  int rank_ = 0;
  Precision format_ = Precision::kFp32;

  DeviceBuffer memory_;
  std::vector<Copies> copies_;
  LossStats* row_stats_ = nullptr;
  BiasGradient* bias_gradients_ = nullptr;
  int trained_biases_ = 0;
  Index widest_ = 0;
  std::int32_t* candidates_last_steps_ = nullptr;
};

}  // namespace sparsetrain::cuda
