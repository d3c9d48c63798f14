#pragma once

#include <cstdint>
#include <vector>

#include "kernels/math/batch_statistics.hpp"
#include "kernels/math/nonlinearity.hpp"
#include "kernels/math/objective.hpp"
#include "kernels/math/row_table.hpp"
#include "kernels/math/softmax_part.hpp"
#include "kernels/math/step_state.hpp"
#include "kernels/math/tied_batch.hpp"
#include "sparse/batches.hpp"

// Where one replica of a network lies in a back end's memory. Arrays start on 256 bytes, except for
// a shard's part of the global batch's.

namespace sparsetrain {

/// What a hidden layer does to its sums, bias included, before the activation.
struct NormView {
  Norm kind = Norm::kNone;
  RowTable gamma;
  RowTable beta;
  float* gamma_gradients = nullptr;
  float* beta_gradients = nullptr;
  float* normalized =
      nullptr;                 ///< [shard rows, width] first the sums, then their normalised values
  float* deltas = nullptr;     ///< [shard rows, width] by gamma * normalized + beta; in training
  float* inverses = nullptr;   ///< [shard rows] each row's inverse deviation, under Norm::kLayer
  BatchStatistics statistics;  ///< under Norm::kBatch

  constexpr bool exists() const { return kind != Norm::kNone; }
};

struct Layer {
  RowTable weights;         ///< [inputs, width]
  RowTable bias;            ///< [1, width]
  bool transposed = false;  ///< The weights and their gradients are [width, inputs].
  Nonlinearity rule;
  NormView norm;
  float* weight_gradients = nullptr;  ///< Null where they are never stored.
  float* bias_gradients = nullptr;

  /// [shard rows, width] The last layer's are logits, and for Purpose::kPredict, predictions.
  float* outputs = nullptr;

  /// [shard rows, width] What the activation took, in training where the rule needs_sums().
  float* sums = nullptr;

  /// [shard rows, width] In training, the loss's gradient by the layer's sums, times the loss
  /// scale. The last layer's may share the memory of its outputs.
  float* deltas = nullptr;

  Index width() const { return bias.width; }
  Index inputs() const { return transposed ? weights.width : weights.rows; }

  /// Where the layer after it sends deltas.
  float* output_deltas() const { return norm.exists() ? norm.deltas : deltas; }

  /// Batch normalisation cancels the bias, so its gradient is taken as 0.
  /// A sum would give rounding noise, which Adam would magnify.
  bool trains_bias() const { return norm.kind != Norm::kBatch; }
};

/// The last layer under sampled softmax. Its Layer is then transposed, and a copy of some of these
/// rows: of a batch's candidates in training, and otherwise of all.
struct SampledLayer {
  RowTable weights;  ///< [outputs, inputs], with idle rows
  RowTable bias;     ///< [outputs, 1], with idle rows

  /// Batches::candidates in training. The batch under way is number
  /// StepState::batches_done - NetworkView::first_batch.
  const Entry* candidates = nullptr;

  bool exists() const { return weights.weights != nullptr; }
};

/// In training, a last layer of many outputs. A replica takes some of its columns from the inputs
/// to the gradients in one go. Sharers divide the columns, and each takes the whole batch through
/// its own.
struct WideLayer {
  Shard sharers;
  Range columns{};       ///< the replica's own
  bool updates = false;  ///< It applies its own gradients. Otherwise they are stored with the rest.

  Index rows = 0;           ///< of all sharers' shards
  float* inputs = nullptr;  ///< [rows, inputs] The shard's are the outputs of the layer before.
  float* input_deltas = nullptr;  ///< [rows, inputs] what the replica's columns add to theirs
  SoftmaxPart* softmax_parts = nullptr;  ///< [sharers, rows]

  bool exists() const { return columns.size() > 0; }
  bool is_shared() const { return sharers.replicas > 1; }
  Index softmax_floats() const { return sharers.replicas * rows * bytes_of<SoftmaxPart>(1) / 4; }
  SoftmaxPart* own_softmax_parts() const { return softmax_parts + sharers.rank * rows; }
};

/// A tied model's two Layers have no bias and no activation. They serve scoring, where the last is
/// a transposed copy of the table's rows at the length of `users`.
struct TiedView {
  RowTable bias;  ///< [1, width] of users
  float* bias_gradients = nullptr;
  Vectors users;  ///< in scoring: the first layer's outputs
  TiedStep step;  ///< in training: its vectors are NetworkView::table_sums

  bool exists() const { return bias.weights != nullptr; }
};

struct NetworkView {
  /// The table's, the flat matrices' and vectors', and a sampled layer's weights' and bias's.
  static constexpr int kMeasures = 5;

  std::vector<Layer> layers;
  SampledLayer sampled;
  WideLayer wide;
  TiedView tied;
  Objective objective;
  Precision precision = Precision::kFp32;
  StepState* state = nullptr;
  Measure* measures = nullptr;  ///< [kMeasures], of which those not in use stay 0

  // Batches are prepared ahead of the state, so the host gives what their dropout needs.
  float input_dropout = 0;  ///< 0 outside training
  std::uint64_t seed = 0;
  std::int32_t first_batch = 0;  ///< StepState::batches_done when the pass begins

  /// The deltas from which the first layer's gradient is summed: the global batch's where the
  /// table takes_whole_batch(), and otherwise the shard's.
  float* table_deltas = nullptr;

  /// Where the table is sharded or a tied one trains, the first layer's sums for the global batch.
  /// The shard's part of them is the memory of that layer's outputs.
  float* table_sums = nullptr;

  int layer_count() const { return static_cast<int>(layers.size()); }
  const RowTable& table() const { return layers.front().weights; }

  /// The shard's part of WideLayer::input_deltas.
  float* own_input_deltas() const {
    return wide.input_deltas +
           wide.sharers.rank * (wide.rows / wide.sharers.replicas) * layers.back().inputs();
  }

  /// Whether only the rows that a batch touches are updated.
  bool has_idle_rows() const { return table().last_steps != nullptr; }
};

}  // namespace sparsetrain
