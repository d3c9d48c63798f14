#include "sparse/remap.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/machine.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain {

Dropped move_columns(std::string_view file, SparseMatrix& matrix, Index columns,
                     const ColumnMap& map) {
  std::vector<std::int32_t> lost;
  std::vector<std::int32_t> lost_rows;
  std::vector<float> lost_values;
  std::int32_t row = 0;
  for (Index k = 0; k < matrix.nonzeros(); ++k) {
    const Index place = map(matrix.indices[k]);
    const bool fits = place >= 0 && place < columns;
    if (!fits) {
      lost.push_back(matrix.indices[k]);
      while (matrix.offsets[row + 1] <= k) ++row;
      lost_rows.push_back(row);
      lost_values.push_back(std::exchange(matrix.values[k], 0));
    }
    matrix.indices[k] = fits ? static_cast<std::int32_t>(place) : 0;
  }
  const Index kept = matrix.nonzeros() - std::ssize(lost);
  std::shared_ptr<const SparseMatrix> entries;
  if (!lost.empty())
    entries = std::make_shared<SparseMatrix>(
        group_by_row(matrix.rows, matrix.columns, lost_rows, lost, lost_values));
  matrix.columns = columns;
  finish_matrix(file, matrix);
  std::ranges::sort(lost);
  return {{lost.begin(), std::unique(lost.begin(), lost.end())}, std::ssize(lost), kept, entries};
}

std::shared_ptr<const SparseMatrix> with_moved_columns(std::string_view file,
                                                       const SparseMatrix& matrix, Index columns,
                                                       const ColumnMap& map, Dropped* dropped) {
  require_memory_to_read(file, 8 * static_cast<double>(matrix.nonzeros() + matrix.rows),
                         "matching its columns");
  SparseMatrix copy = copy_of(matrix);
  Dropped lost = move_columns(file, copy, columns, map);
  if (dropped != nullptr) *dropped = std::move(lost);
  return std::make_shared<SparseMatrix>(std::move(copy));
}

SparseMatrix take_rows(const SparseMatrix& matrix, std::span<const std::int32_t> rows) {
  SparseMatrix taken{std::ssize(rows), matrix.columns, Array<Index>(std::ssize(rows) + 1)};
  for (Index i = 0; i < taken.rows; ++i) {
    taken.offsets[i + 1] = taken.offsets[i] + (rows[i] < 0 ? 0 : matrix.row(rows[i]).size());
  }
  taken.indices = Array<std::int32_t>(taken.nonzeros());
  taken.values = Array<float>(taken.nonzeros());
  for (Index i = 0; i < taken.rows; ++i) {
    if (rows[i] < 0) continue;
    std::ranges::copy(matrix.columns_of(rows[i]), taken.indices.data() + taken.offsets[i]);
    std::ranges::copy(matrix.values_of(rows[i]), taken.values.data() + taken.offsets[i]);
  }
  return taken;
}

SparseMatrix copy_of(const SparseMatrix& matrix) {
  return {matrix.rows, matrix.columns, matrix.offsets.copy(), matrix.indices.copy(),
          matrix.values.copy()};
}

std::shared_ptr<const SparseMatrix> with_values(const std::shared_ptr<const SparseMatrix>& matrix,
                                                Array<float> values) {
  return {new SparseMatrix{matrix->rows, matrix->columns, Array<Index>::borrowed(matrix->offsets),
                           Array<std::int32_t>::borrowed(matrix->indices), std::move(values)},
          [matrix](const SparseMatrix* made) { delete made; }};
}

Array<float> unit_scales(const SparseMatrix& matrix) {
  Array<float> scales(matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) {
    double squares = 0;
    for (const double value : matrix.values_of(row)) squares += value * value;
    const double scale = squares == 0 ? 1 : 1 / std::sqrt(squares);
    scales[row] = static_cast<float>(std::min<double>(scale, std::numeric_limits<float>::max()));
  }
  return scales;
}

std::int32_t class_of(const SparseMatrix& targets, Index row) {
  const Range range = targets.row(row);
  if (range.size() == 0) return 0;
  const float* values = targets.values.data();
  if (targets.columns == 1) return values[range.begin] > 0.5F ? 1 : 0;
  return targets.indices[std::max_element(values + range.begin, values + range.end) - values];
}

bool are_equal(const SparseMatrix& a, const SparseMatrix& b) {
  if (&a == &b) return true;
  return a.columns == b.columns && std::ranges::equal(a.offsets, b.offsets) &&
         std::ranges::equal(a.indices, b.indices) && std::ranges::equal(a.values, b.values);
}

}  // namespace sparsetrain
