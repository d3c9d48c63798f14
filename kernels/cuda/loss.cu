// Losses, their tallies and the last layer's deltas, and probabilities. A row is read once, or
// twice under a softmax, and written once; its targets are never made dense.

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/row_groups.cuh"

namespace sparsetrain::cuda {
namespace {

/// A row's targets, for a thread that asks for them in ascending order.
class TargetReader {
 public:
  __device__ __forceinline__ TargetReader(const Targets& targets, Index row)
      : indices_(targets.indices + targets.rows[row].begin),
        values_(targets.values + targets.rows[row].begin),
        count_(static_cast<std::int32_t>(targets.rows[row].size())) {
    move_to(0);
  }

  template <int kN>
  __device__ __forceinline__ Pack<kN> at(Index column) {
    if (column_ < column) {
      // No column comes twice, so no more targets than columns lie between.
      const auto between = static_cast<std::int32_t>(column - column_);
      const std::int32_t most = between < count_ - next_ ? between : count_ - next_;
      move_to(next_ + count_below(indices_ + next_, most, column));
    }
    Pack<kN> targets{};
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      if (column_ != column + i) continue;
      targets.at[i] = values_[next_];
      move_to(next_ + 1);
    }
    return targets;
  }

 private:
  __device__ __forceinline__ void move_to(std::int32_t next) {
    next_ = next;
    column_ = next < count_ ? indices_[next] : kNoColumn;
  }

  const std::int32_t* indices_;
  const float* values_;
  std::int32_t count_;
  std::int32_t next_;
  std::int32_t column_;
};

template <int kN>
__device__ __forceinline__ Pack<kN> logits_at(const Logits& logits, Index row, Index column) {
  Pack<kN> values = Pack<kN>::load(logits.values + row * logits.width + column);
  if (logits.bias != nullptr) values.add(1, Pack<kN>::load(logits.bias + column));
  return values;
}

/// Whether a row is padding, which then gets deltas of zero.
template <int kN>
__device__ __forceinline__ bool clears_padding(const Logits& logits, Index row) {
  if (row < logits.real_rows()) return false;
  for_each_column<kN>(logits.deltas.values == nullptr ? 0 : logits.width, [&](Index column) {
    store_deltas(logits.deltas, logits.width, row, column, Pack<kN>{});
  });
  return true;
}

__device__ __forceinline__ float weight_of(const Logits& logits, Index row) {
  return logits.targets.weights[row] * logits.objective.output_share(logits.outputs);
}

/// Calls `slope(logit, smoothed target)` for this thread's share of a row, and makes its deltas.
template <int kN, class Slope>
__device__ __forceinline__ void for_each_output(const Logits& logits, Index row,
                                                const Slope& slope) {
  const float factor = weight_of(logits, row) * logits.state->loss_scale /
                       static_cast<float>(logits.counts->real_rows);
  const float floor = logits.objective.target_floor(logits.outputs);
  TargetReader reader(logits.targets, row);
  for_each_column<kN>(logits.width, [&](Index column) {
    const Pack<kN> values = logits_at<kN>(logits, row, column);
    const Pack<kN> targets = reader.at<kN>(logits.first_column + column);
    Pack<kN> deltas;
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      deltas.at[i] =
          factor * slope(values.at[i], targets.at[i] * (1 - logits.objective.smoothing) + floor);
    }
    if (logits.deltas.values != logits.values)
      values.store(logits.values + row * logits.width + column);
    if (logits.deltas.values != nullptr)
      store_deltas(logits.deltas, logits.width, row, column, deltas);
  });
}

/// Its loss has yet to be weighted.
__device__ __forceinline__ void add_to_stats(const Logits& logits, Index row, LossStats stats) {
  if (threadIdx.x != 0) return;
  stats.rows = logits.first_column == 0 ? 1 : 0;
  stats.loss *= weight_of(logits, row);
  if (!(std::fabs(stats.loss) < INFINITY)) stats.diverged_at = logits.state->batches_done;
  logits.row_stats[row] += stats;
}

/// One reading is enough, since each thread rescales its total whenever its largest logit grows.
template <int kN>
__device__ __forceinline__ SoftmaxPart softmax_of(const Logits& logits, Index row) {
  Largest own{-INFINITY, kNoColumn};
  float total = 0;
  for_each_column<kN>(logits.width, [&](Index column) {
    const Pack<kN> values = logits_at<kN>(logits, row, column);
    const float before = own.value;
    for (int i = 0; i < kN; ++i) own.take({values.at[i], static_cast<std::int32_t>(column + i)});
    if (own.value != before) total *= scalar::exp_of(before - own.value);
    for (const float logit : values.at) total += scalar::exp_of(logit - own.value);
  });
  const Largest largest = row_group_largest(own);
  return {largest.value, row_group_sum(total * scalar::exp_of(own.value - largest.value)),
          logits.first_column + largest.column};
}

template <int kN>
__device__ __forceinline__ void take_softmax_loss(const Logits& logits, Index row) {
  const Objective& objective = logits.objective;
  const Range targets = logits.targets.rows[row];
  Largest label{0, -1};
  float mass = 0;
  for_each_column<1>(targets.size(), [&](Index k) {
    const float target = logits.targets.values[targets.begin + k];
    label.take({target, logits.targets.indices[targets.begin + k]});
    mass += target;
  });
  label = row_group_largest(label);
  mass = row_group_sum(mass) * (1 - objective.smoothing) + objective.smoothing;

  const SoftmaxPart softmax = logits.sharers > 1
                                  ? merged(logits.softmax_parts + row, logits.sharers, logits.rows)
                                  : softmax_of<kN>(logits, row);
  const float share = mass / softmax.total;
  float shortfall = 0;
  for_each_output<kN>(logits, row, [&](float logit, float target) {
    shortfall += target * (softmax.largest - logit);
    return share * scalar::exp_of(logit - softmax.largest) - target;
  });
  const bool has_first = logits.first_column == 0;
  add_to_stats(logits, row,
               {.loss = scalar::softmax_cross_entropy(has_first ? mass : 0,
                                                      row_group_sum(shortfall), softmax.total),
                .correct = has_first && softmax.column == label.column});
}

template <int kN>
__device__ __forceinline__ void take_output_losses(const Logits& logits, Index row) {
  const Objective& objective = logits.objective;
  float loss = 0;
  float squares = 0;
  float distances = 0;
  bool correct = false;
  for_each_output<kN>(logits, row, [&](float logit, float target) {
    float slope = 0;
    if (objective.stated_only && target == 0) return slope;
    loss += scalar::output_loss(objective, logit, target, slope);
    squares += (logit - target) * (logit - target);
    distances += scalar::Abs(logit - target);
    correct = (logit + objective.logit_offset > 0) == (target > 0.5F);
    return slope;
  });
  LossStats stats{.loss = row_group_sum(loss)};
  if (objective.is_regression()) {
    stats.squared_error = row_group_sum(squares) * objective.output_share(logits.outputs);
    stats.absolute_error = row_group_sum(distances) * objective.output_share(logits.outputs);
    if (objective.stated_only && logits.first_column == 0)
      stats.stated_cells = logits.targets.rows[row].size();
  } else {
    stats.correct = logits.outputs == 1 && correct;
  }
  add_to_stats(logits, row, stats);
}

template <int kN, bool kSoftmax>
__device__ __forceinline__ void take_row_loss(const Logits& logits, Index row) {
  if (clears_padding<kN>(logits, row)) return;
  kSoftmax ? take_softmax_loss<kN>(logits, row) : take_output_losses<kN>(logits, row);
}

template <int kN, bool kSoftmax>
SPARSETRAIN_ROW_GROUP_KERNEL loss_kernel(Logits logits) {
  for_each_line(logits.rows, [&](Index row) { take_row_loss<kN, kSoftmax>(logits, row); });
}

template <int kN>
SPARSETRAIN_ROW_GROUP_KERNEL sum_softmax_kernel(Logits logits, SoftmaxPart* parts) {
  for_each_line(logits.real_rows(), [&](Index row) {
    const SoftmaxPart part = softmax_of<kN>(logits, row);
    if (threadIdx.x == 0) parts[row] = part;
  });
}

/// Calls `body(output)` in a loop that unrolls, so that arrays of outputs stay in registers.
template <class Body>
__device__ __forceinline__ void for_each_narrow_output(const NarrowLayer& layer, const Body& body) {
#pragma unroll
  for (int output = 0; output < NarrowLayer::kMostOutputs; ++output) {
    if (output < layer.weights.width) body(output);
  }
}

__device__ __forceinline__ float weight_at(const NarrowLayer& layer, Index input, int output) {
  return scalar::rounded(layer.precision,
                         layer.weights.weights[input * layer.weights.stride + output]);
}

/// Each logit is stored by the thread that the loss gives it to.
template <int kN>
__device__ __forceinline__ void multiply_forward(const NarrowLayer& layer, const Logits& logits,
                                                 Index row) {
  const Outputs& inputs = layer.inputs;
  float sums[NarrowLayer::kMostOutputs]{};
  for_each_column<kN>(inputs.width, [&](Index column) {
    Pack<kN> values = Pack<kN>::load(inputs.values + row * inputs.width + column);
    if (layer.finishes_inputs) values = store_outputs(inputs, row, column, values);
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      const float input = scalar::rounded(layer.precision, values.at[i]);
      for_each_narrow_output(
          layer, [&](int output) { sums[output] += input * weight_at(layer, column + i, output); });
    }
  });
  for_each_narrow_output(layer, [&](int output) {
    const float sum = row_group_sum(sums[output]);
    if (threadIdx.x == output % blockDim.x) logits.values[row * logits.width + output] = sum;
  });
}

template <int kN>
__device__ __forceinline__ void multiply_back(const NarrowLayer& layer, const Logits& logits,
                                              Index row) {
  for_each_column<kN>(layer.inputs.width, [&](Index column) {
    Pack<kN> sums{};
    for_each_narrow_output(layer, [&](int output) {
      const float delta =
          scalar::rounded(layer.precision, logits.deltas.values[row * logits.width + output]);
#pragma unroll
      for (int i = 0; i < kN; ++i) sums.at[i] += delta * weight_at(layer, column + i, output);
    });
    store_sums_deltas(layer.inputs, layer.input_deltas, row, column, sums);
  });
}

/// The row group is as wide as suits the layer's inputs.
template <int kN, bool kSoftmax>
__global__ void __launch_bounds__(kLargestRowGroup, 1)
    narrow_layer_kernel(NarrowLayer layer, Logits logits) {
  for_each_line(logits.rows, [&](Index row) {
    multiply_forward<kN>(layer, logits, row);
    take_row_loss<1, kSoftmax>(logits, row);
    sync_row_group();
    multiply_back<kN>(layer, logits, row);
  });
}

template <int kN>
SPARSETRAIN_ROW_GROUP_KERNEL probabilities_kernel(Logits logits) {
  const bool is_softmax = logits.objective.is_softmax();
  for_each_line(logits.counts->own_rows, [&](Index row) {
    const SoftmaxPart softmax = is_softmax ? softmax_of<kN>(logits, row) : SoftmaxPart{};
    for_each_column<kN>(logits.width, [&](Index column) {
      Pack<kN> values = logits_at<kN>(logits, row, column);
#pragma unroll
      for (float& value : values.at) {
        value = is_softmax ? scalar::exp_of(value - softmax.largest) / softmax.total
                           : scalar::sigmoid(value);
      }
      values.store(logits.values + row * logits.width + column);
    });
  });
}

}  // namespace

cudaError_t take_loss(Launch launch, const Logits& logits) {
  return with_pack_size(logits.width, [&](auto n) {
    constexpr int kN = decltype(n)::value;
    return run(launch, grid_of_row_groups(launch, logits.rows, logits.width / kN),
               logits.objective.is_softmax() ? loss_kernel<kN, true> : loss_kernel<kN, false>,
               logits);
  });
}

cudaError_t sum_softmax(Launch launch, const Logits& logits, SoftmaxPart* parts) {
  return with_pack_size(logits.width, [&](auto n) {
    return run(launch, grid_of_row_groups(launch, logits.rows, logits.width / n),
               sum_softmax_kernel<decltype(n)::value>, logits, parts);
  });
}

cudaError_t train_narrow_layer(Launch launch, const NarrowLayer& layer, const Logits& logits) {
  return with_pack_size(layer.inputs.width, [&](auto n) {
    constexpr int kN = decltype(n)::value;
    return run(launch, grid_of_row_groups(launch, logits.rows, layer.inputs.width / kN),
               logits.objective.is_softmax() ? narrow_layer_kernel<kN, true>
                                             : narrow_layer_kernel<kN, false>,
               layer, logits);
  });
}

cudaError_t make_probabilities(Launch launch, const Logits& logits) {
  return with_pack_size(logits.width, [&](auto n) {
    return run(launch, grid_of_row_groups(launch, logits.rows, logits.width / n),
               probabilities_kernel<decltype(n)::value>, logits);
  });
}

}  // namespace sparsetrain::cuda
