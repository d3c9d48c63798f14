#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "sparse/sparse_matrix.hpp"

// Moves a matrix's columns and rows to where another file, or a model, has them.

namespace sparsetrain {

/// The new place of a column. One that is out of range drops it.
using ColumnMap = std::function<Index(std::int32_t)>;

struct Dropped {
  std::vector<std::int32_t> columns{};  ///< those that had entries, in ascending order
  Index entries = 0;
  Index kept_entries = 0;
  std::shared_ptr<const SparseMatrix> matrix{};  ///< those entries as they were; null for none
};

/// Entries that meet are summed. `file` is for messages.
Dropped move_columns(std::string_view file, SparseMatrix& matrix, Index columns,
                     const ColumnMap& map);

/// move_columns() on a copy of the matrix.
std::shared_ptr<const SparseMatrix> with_moved_columns(std::string_view file,
                                                       const SparseMatrix& matrix, Index columns,
                                                       const ColumnMap& map,
                                                       Dropped* dropped = nullptr);

/// Some rows of a matrix, in their order. A row number below 0 gives an empty row.
SparseMatrix take_rows(const SparseMatrix& matrix, std::span<const std::int32_t> rows);

SparseMatrix copy_of(const SparseMatrix& matrix);

/// It shares all but the values with `matrix`.
std::shared_ptr<const SparseMatrix> with_values(const std::shared_ptr<const SparseMatrix>& matrix,
                                                Array<float> values);

/// What brings each row to length 1.
Array<float> unit_scales(const SparseMatrix& matrix);

/// The position of a row's class: that of its first largest target or, for a binary task's single
/// column, 1 if the target is above a half.
std::int32_t class_of(const SparseMatrix& targets, Index row);

bool are_equal(const SparseMatrix& a, const SparseMatrix& b);

}  // namespace sparsetrain
