#include "sparse/entry_sets.hpp"

#include <algorithm>

#include "sparse/reorder.hpp"

namespace sparsetrain {

SparseMatrix with_offsets(const SparseMatrix& like, Array<Index> offsets) {
  const Index count = offsets[like.rows];
  return {like.rows, like.columns, std::move(offsets), Array<std::int32_t>(count),
          Array<float>(count)};
}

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

void state_zeros(SparseMatrix& ratings, const SparseMatrix& passed) {
  SparseMatrix all = either_of(ratings, passed);
  std::ranges::fill(all.values, std::numeric_limits<float>::min());
  for (Index row = 0; row < all.rows; ++row) {
    Index place = all.offsets[row];
    for (Index k = ratings.offsets[row]; k < ratings.offsets[row + 1]; ++k) {
      while (all.indices[place] != ratings.indices[k]) ++place;
      all.values[place] = ratings.values[k];
    }
  }
  ratings = std::move(all);
}

Index drop_negatives(SparseMatrix& matrix) {
  const Index before = matrix.nonzeros();
  for (float& value : matrix.values) value = std::max(value, 0.0F);
  make_canonical(matrix);
  return before - matrix.nonzeros();
}

}  // namespace sparsetrain
