#pragma once

#include <algorithm>
#include <vector>

#include "kernels/math/row_table.hpp"
#include "sparse/sparse_matrix.hpp"

// An owner's share of a matrix has all the rows, with the entries of its own columns.

namespace sparsetrain {

inline Index count_owned(const SparseMatrix& matrix, Range rows, Ownership ownership) {
  const std::span columns(matrix.indices.data() + matrix.offsets[rows.begin],
                          matrix.indices.data() + matrix.offsets[rows.end]);
  if (ownership.owners == 1) return std::ssize(columns);
  return std::ranges::count_if(columns, [=](std::int32_t id) { return ownership.owns(id); });
}

/// Copies the owned entries of some rows side by side, and sets where each row `ends` among them.
/// `indices` and `values` need room for one more.
inline void copy_owned(const SparseMatrix& matrix, Range rows, Ownership ownership, Index* ends,
                       std::int32_t* indices, float* values) {
  Index next = 0;
  for (Index row = rows.begin; row < rows.end; ++row) {
    // Ownership is a coin toss, so write always and advance without a branch.
    for (Index k = matrix.offsets[row]; k < matrix.offsets[row + 1]; ++k) {
      indices[next] = matrix.indices[k];
      values[next] = matrix.values[k];
      next += static_cast<Index>(ownership.owns(matrix.indices[k]));
    }
    *ends++ = next;
  }
}

SparseMatrix share_of(const SparseMatrix& matrix, Ownership ownership);

/// The shares of all owners, in one pass. A column goes by its number plus `shift`.
std::vector<SparseMatrix> split_by_owner(const SparseMatrix& matrix, int owners, int shift);

}  // namespace sparsetrain
