#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

/// Builds rows from coordinates that are in range. Each row keeps the order of its entries.
SparseMatrix group_by_row(Index rows, Index columns, std::span<const std::int32_t> row_of,
                          std::span<const std::int32_t> column_of, std::span<const float> values);

/// Sorts each row by column, sums duplicates and drops zeros, in place and in linear time.
/// No row may hold more than kLargestDimension entries.
void make_canonical(SparseMatrix& matrix);

/// Whether finish_matrix() would change and refuse nothing.
bool is_finished(const SparseMatrix& matrix);

/// Throws an InputError unless a matrix can have this shape, and its rows fit memory.
void require_possible_shape(std::string_view file, Index rows, Index columns);

/// Every reader's last step, for a matrix whose offsets ascend and whose columns are in range:
/// makes it canonical, on all cores if it is large. Throws an InputError for a value that is not
/// finite.
void finish_matrix(std::string_view file, SparseMatrix& matrix);

/// The finished matrix of coordinates that are in range. If they come row by row, it reuses their
/// memory. It checks that any more can be had.
SparseMatrix finish_coordinates(std::string_view file, Index rows, Index columns,
                                Array<std::int32_t> row_of, Array<std::int32_t> column_of,
                                Array<float> values);

}  // namespace sparsetrain
