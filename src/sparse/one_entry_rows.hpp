#pragma once

#include "kernels/math/row_table.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

/// Each row holds the Entry that `entry_of(row)` gives, or nothing if its value is 0.
template <class EntryOf>
SparseMatrix one_entry_a_row(Index rows, Index columns, const EntryOf& entry_of) {
  SparseMatrix matrix{rows, columns, Array<Index>(rows + 1), Array<std::int32_t>(rows),
                      Array<float>(rows)};
  Index count = 0;
  for (Index row = 0; row < rows; ++row) {
    const Entry entry = entry_of(row);
    matrix.indices[count] = entry.index;
    matrix.values[count] = entry.value;
    count += static_cast<Index>(entry.value != 0);  // A branch on binary labels is a coin toss.
    matrix.offsets[row + 1] = count;
  }
  matrix.indices.truncate(count);
  matrix.values.truncate(count);
  return matrix;
}

}  // namespace sparsetrain
