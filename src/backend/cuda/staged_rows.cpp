#include "backend/cuda/staged_rows.hpp"

namespace sparsetrain::cuda {
namespace {

/// Copies a batch's `wanted` rows to `to`, from its row `first` on. The batch's others are empty.
void append_rows(const SparseMatrix& matrix, std::span<const std::int32_t> rows, Range wanted,
                 Index first, const Csr& to, Ownership ownership = {}) {
  Index next = to.offsets[first] - to.offsets[0];
  for (Index i = 0; i < std::ssize(rows); ++i) {
    if (i >= wanted.begin && i < wanted.end) {
      visit_row(matrix, rows, i, [&](std::int32_t index, float value) {
        if (!ownership.owns(index)) return;
        to.indices[next] = index;
        to.values[next++] = value;
      });
    }
    to.offsets[first + i + 1] = to.offsets[0] + next;
  }
}

void upload_matrix(const Csr& from, Index rows, const Csr& to, cudaStream_t stream) {
  const Index first = from.offsets[0];
  const Index count = from.offsets[rows] - first;
  copy_async(from.offsets, rows + 1, to.offsets, stream);
  copy_async(from.indices, count, to.indices + first, stream);
  copy_async(from.values, count, to.values + first, stream);
}

}  // namespace

Index StagedRows::most_nonzeros() const {
  const Batches& batches = pass_->batches;
  Index most = 0;
  for (Index batch = 0; batch < batches.count(); ++batch) {
    const std::span<const std::int32_t> rows = batches.rows(batch);
    Index own = 0;
    for (Index i = 0; i < std::ssize(rows); ++i) {
      visit_row<Fetch::kColumns>(*batches.examples.features, rows, i, [&](std::int32_t id, float) {
        own += static_cast<Index>(ownership_.owns(id));
      });
    }
    most = std::max(most, own);
  }
  return most;
}

void StagedRows::plan(const Pass& pass, Ownership ownership, Index batches) {
  pass_ = &pass;
  ownership_ = ownership;
  const Index rows = batches * pass.batches.batch_size;
  side_targets_ = pass.has_targets() ? batches * pass.most_targets : 0;
  const auto lay_out = [&](Arena& arena, Arrays& arrays, Index targets) {
    lay_out_matrix(arena, rows, batches * pass.most_nonzeros, arrays.features);
    lay_out_matrix(arena, rows, targets, arrays.targets);
    arena.take(arrays.scales, rows);
    arena.take(arrays.weights, rows);
  };
  lay_out_in(device_memory_,
             [&](Arena& arena) { lay_out(arena, device_, kSides * side_targets_); });
  lay_out_in(pinned_memory_, [&](Arena& arena) {
    for (Arrays& side : pinned_) lay_out(arena, side, side_targets_);
  });
}

void StagedRows::upload(Range batches, WholeBatch whole, int side, cudaStream_t stream) {
  const Examples& examples = pass_->batches.examples;
  const Arrays& staged = pinned_[side];
  staged.features.offsets[0] = 0;
  staged.targets.offsets[0] = side * side_targets_;
  Index count = 0;
  for (Index batch = batches.begin; batch < batches.end; ++batch) {
    const std::span<const std::int32_t> rows = pass_->batches.rows(batch);
    const Range own = pass_->shard.real_part(pass_->batches.batch_size, std::ssize(rows));
    const Range all{0, std::ssize(rows)};
    append_rows(*examples.features, rows, whole.features ? all : own, count, staged.features,
                ownership_);
    if (pass_->has_targets())
      append_rows(*examples.targets, rows, whole.targets ? all : own, count, staged.targets);
    for (const std::int32_t row : rows) {
      staged.scales[count] = examples.row_scales.empty() ? 1 : examples.row_scales[row];
      staged.weights[count++] = examples.weights.empty() ? 1 : examples.weights[row];
    }
  }
  upload_matrix(staged.features, count, device_.features, stream);
  if (pass_->has_targets()) upload_matrix(staged.targets, count, device_.targets, stream);
  copy_async(staged.scales, count, device_.scales, stream);
  copy_async(staged.weights, count, device_.weights, stream);
}

}  // namespace sparsetrain::cuda
