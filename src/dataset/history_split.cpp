#include "dataset/history_split.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/math/random_keys.hpp"
#include "sparse/remap.hpp"
#include "sparse/reorder.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

SparseMatrix with_offsets(const SparseMatrix& like, Array<Index> offsets) {
  const Index count = offsets[like.rows];
  return {like.rows, like.columns, std::move(offsets), Array<std::int32_t>(count),
          Array<float>(count)};
}

SparseMatrix draw_from_rows(const SparseMatrix& labels, double fraction, std::uint64_t key,
                            Index first_row) {
  Array<Index> offsets(labels.rows + 1);
  for (Index row = 0; row < labels.rows; ++row) {
    const Index length = labels.row(row).size();
    const double below_one =
        static_cast<double>(subkey(subkey(key, first_row + row), length) >> 11) * 0x1p-53;
    const auto wanted = static_cast<Index>(fraction * static_cast<double>(length) + below_one);
    offsets[row + 1] = offsets[row] + std::min(wanted, std::max<Index>(length - 1, 0));
  }
  SparseMatrix drawn = with_offsets(labels, std::move(offsets));
  for (Index row = 0; row < labels.rows; ++row) {
    const Range from = labels.row(row);
    const std::uint64_t row_key = subkey(key, first_row + row);
    Range to = drawn.row(row);
    // As in split_rows(), every subset is as likely.
    for (Index k = from.begin; to.size() > 0; ++k) {
      if (draw_below(row_key, k - from.begin, from.end - k) >= to.size()) continue;
      drawn.indices[to.begin] = labels.indices[k];
      drawn.values[to.begin++] = labels.values[k];
    }
  }
  return drawn;
}

/// The entries of `matrix` where `mask` has none.
SparseMatrix without(const SparseMatrix& matrix, const SparseMatrix& mask) {
  SparseMatrix rest = with_offsets(matrix, matrix.offsets.copy());
  Index count = 0;
  for (Index row = 0; row < matrix.rows; ++row) {
    Range masked = mask.row(row);
    for (Index k = matrix.offsets[row]; k < matrix.offsets[row + 1]; ++k) {
      while (masked.size() > 0 && mask.indices[masked.begin] < matrix.indices[k]) ++masked.begin;
      if (masked.size() > 0 && mask.indices[masked.begin] == matrix.indices[k]) continue;
      rest.indices[count] = matrix.indices[k];
      rest.values[count++] = matrix.values[k];
    }
    rest.offsets[row + 1] = count;
  }
  rest.indices.truncate(count);
  rest.values.truncate(count);
  return rest;
}

/// Has an entry wherever either has one.
SparseMatrix either_of(const SparseMatrix& first, const SparseMatrix& second) {
  Array<Index> offsets(first.rows + 1);
  std::ranges::transform(first.offsets, second.offsets, offsets.begin(), std::plus());
  SparseMatrix both = with_offsets(first, std::move(offsets));
  for (Index row = 0; row < first.rows; ++row) {
    std::ranges::merge(first.columns_of(row), second.columns_of(row),
                       both.indices.data() + both.offsets[row]);
  }
  std::ranges::fill(both.values, 1.0F);
  make_canonical(both);
  return both;
}

}  // namespace

HistorySplit::HistorySplit(const Examples& given, double fraction, std::uint64_t seed,
                           bool normalizes, Index first_row)
    : given_features_(given.features == given.targets ? nullptr : given.features),
      held_out_(
          draw_from_rows(*given.targets, fraction, stream_key(seed, Stream::kHistory), first_row)),
      kept_(without(*given.targets, held_out_)),
      weights_(given.weights),
      all_(all_rows(kept_.rows)),
      asked_(all_.copy()) {
  if (given_features_ != nullptr && given.features->columns == given.targets->columns) {
    seen_ = either_of(features_.emplace(without(*given.features, held_out_)), kept_);
  }
  if (normalizes) scales_ = unit_scales(features());
  const auto unasked = std::ranges::remove_if(
      asked_, [&](std::int32_t row) { return held_out_.row(row).size() == 0; });
  asked_.truncate(asked_.size() - std::ssize(unasked));
}

const SparseMatrix& HistorySplit::features() const {
  if (features_) return *features_;
  return given_features_ != nullptr ? *given_features_ : kept_;
}

}  // namespace sparsetrain
