#include "backend/cpu/wide_head.hpp"

#include <bit>

#include "backend/cpu/work_split.hpp"

namespace sparsetrain::cpu {
namespace {

/// Calls `body(block)` over a result of any size.
template <class Body>
void cover(Index rows, Index columns, const Body& body) {
  const BlockGrid grid({0, rows}, columns, 1, 1);
  for (Index i = 0; i < grid.count(); ++i) body(grid.block(i));
}

}  // namespace

void WideHead::begin_pass(const NetworkView& network) {
  constexpr Index kMostStripes = 64;
  network_ = &network;
  // The stripes' sums take at most half of what the logits would.
  const Index fitting = wide().columns.size() / std::max(kBlockColumns, 2 * layer().inputs());
  stripes_ = static_cast<Index>(
      std::bit_floor<std::uint64_t>(std::clamp<Index>(fitting, 1, kMostStripes)));
  logits_.reserve(pool_.threads() * wide().rows * kBlockColumns);
  row_stats_.reserve(pool_.threads() * wide().rows);
  stats_.reserve(stripes_);
  input_deltas_.reserve(stripes_ * wide().rows * layer().inputs());
  softmaxes_.reserve(stripes_ * wide().rows);
}

Range WideHead::stripe_columns(Index stripe) const {
  constexpr Index kUnit = 64;  // Multiples of it fill the register tiles.
  const Range all = wide().columns;
  const auto boundary = [&](Index i) {
    return std::min(all.begin + divide_up(all.size(), kUnit) * i / stripes_ * kUnit, all.end);
  };
  return {boundary(stripe), boundary(stripe + 1)};
}

template <class Body>
void WideHead::for_each_block(Index rows, const Body& body) {
  pool_.run(stripes_, [&](Index stripe, int thread) {
    float* logits = logits_.data() + thread * wide().rows * kBlockColumns;
    const Range all = stripe_columns(stripe);
    for (Index i = 0; i < divide_up(all.size(), kBlockColumns); ++i) {
      const Range columns = piece(all, kBlockColumns, i);
      const Dense dense{layer().weights.weights + columns.begin,
                        layer().inputs(),
                        columns.size(),
                        layer().weights.stride,
                        false,
                        network_->precision};
      const Outputs outputs{
          .values = logits, .width = columns.size(), .bias = layer().bias.weights + columns.begin};
      cover(rows, columns.size(), [&](Block block) {
        kernels_.dense_forward(block, wide().inputs, dense, outputs,
                               scratch_ + thread * kScratchFloats);
      });
      body(stripe, columns, logits, thread);
    }
  });
}

void WideHead::sum_softmax(const PreparedBatch& batch) {
  const Index rows = batch.targets().count;
  std::fill_n(softmaxes_.data(), stripes_ * rows, SoftmaxPart{});
  for_each_block(rows, [&](Index stripe, Range columns, const float* logits, int) {
    kernels_.extend_softmaxes(rows, logits, columns, softmaxes_.data() + stripe * rows);
  });
  for (Index row = 0; row < rows; ++row)
    wide().own_softmax_parts()[row] = merged(softmaxes_.data() + row, stripes_, rows);
}

LossStats WideHead::train(const PreparedBatch& batch) {
  const Index rows = batch.targets().count;
  for (Index row = 0; network_->objective.is_softmax() && row < rows; ++row)
    softmaxes_[row] = merged(wide().softmax_parts + row, wide().sharers.replicas, wide().rows);
  std::fill_n(stats_.data(), stripes_, LossStats{});
  for_each_block(rows, [&](Index stripe, Range columns, float* logits, int thread) {
    LossStats* row_stats = row_stats_.data() + thread * wide().rows;
    kernels_.losses({0, rows}, {.values = logits,
                                .width = columns.size(),
                                .objective = network_->objective,
                                .targets = batch.targets(),
                                .weights = batch.weights(),
                                .delta_scale = network_->state->loss_scale /
                                               static_cast<float>(batch.real_rows()),
                                .deltas = logits,
                                .row_stats = row_stats,
                                .first_column = columns.begin,
                                .outputs = layer().width(),
                                .softmaxes = softmaxes_.data()});
    LossStats stats = stats_[stripe];
    for (Index row = 0; row < rows; ++row) stats += row_stats[row];
    stats_[stripe] = stats;
    take_back(stripe, columns, logits, rows, scratch_ + thread * kScratchFloats);
  });
  add_stripes(rows);
  LossStats total;
  for (Index stripe = 0; stripe < stripes_; ++stripe) total += stats_[stripe];
  return total;
}

// The inputs' deltas come first, since they need the weights as they were.
void WideHead::take_back(Index stripe, Range columns, const float* deltas, Index rows,
                         float* scratch) {
  const Index inputs = layer().inputs();
  const RowTable weights = layer().weights.columns(columns);
  const Dense back{weights.weights, columns.size(), inputs,
                   weights.stride,  true,           network_->precision};
  const Outputs sums{.values = input_deltas_.data() + stripe * rows * inputs,
                     .width = inputs,
                     .accumulates = columns.begin > stripe_columns(stripe).begin};
  cover(rows, inputs,
        [&](Block block) { kernels_.dense_forward(block, deltas, back, sums, scratch); });

  const auto into = [&](const RowTable& part, float* gradients) {
    return Destination{part, wide().updates ? nullptr : gradients + columns.begin, network_->state};
  };
  cover(inputs, columns.size(), [&](Block block) {
    kernels_.dense_gradients(block, wide().inputs, deltas, rows, network_->precision,
                             into(weights, layer().weight_gradients), scratch);
  });
  kernels_.vector_gradients({0, 1, 0, columns.size()}, deltas, nullptr, rows,
                            into(layer().bias.columns(columns), layer().bias_gradients), scratch);
}

// The stripes are the rows of a matrix, whose columns are summed as a bias's gradient is.
void WideHead::add_stripes(Index rows) {
  const Index floats = rows * layer().inputs();
  if (floats == 0) return;
  const BlockGrid grid({0, 1}, floats, stripes_, pool_.threads());
  pool_.run(grid.count(), [&](Index task, int thread) {
    kernels_.vector_gradients(grid.block(task), input_deltas_.data(), nullptr, stripes_,
                              {{.width = floats}, wide().input_deltas},
                              scratch_ + thread * kScratchFloats);
  });
}

}  // namespace sparsetrain::cpu
