#include "sparse/reorder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <future>
#include <numeric>
#include <vector>

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "base/radix_sort.hpp"
#include "kernels/math/row_table.hpp"

namespace sparsetrain {
namespace {

/// Up to here a comparison sort beats clearing the radix counters, and its cost is bounded.
constexpr Index kShortRow = 256;

void sort_row(SparseMatrix& matrix, Range row, Array<Entry>& scratch) {
  scratch.reserve(2 * row.size());
  std::span<Entry> entries(scratch.data(), row.size());
  for (Index i = 0; i < row.size(); ++i) {
    entries[i] = {matrix.indices[row.begin + i], matrix.values[row.begin + i]};
  }
  if (row.size() <= kShortRow) {
    std::sort(entries.begin(), entries.end(), [](Entry a, Entry b) { return a.index < b.index; });
  } else {
    entries = radix_sort(entries, std::span(scratch.data() + row.size(), entries.size()),
                         matrix.columns, [](Entry entry) { return entry.index; });
  }
  for (Index i = 0; i < row.size(); ++i) {
    matrix.indices[row.begin + i] = entries[i].index;
    matrix.values[row.begin + i] = entries[i].value;
  }
}

/// Whether rows need no work, found in passes without branches.
bool are_finished(const SparseMatrix& matrix, Range rows) {
  const Range entries{matrix.offsets[rows.begin], matrix.offsets[rows.end]};
  if (entries.size() > kLargestDimension) {
    const Index middle = std::midpoint(rows.begin, rows.end);
    return rows.size() > 1 && are_finished(matrix, {rows.begin, middle}) &&
           are_finished(matrix, {middle, rows.end});
  }
  const std::int32_t* indices = matrix.indices.data();
  std::int32_t descents = 0;
  for (Index i = entries.begin + 1; i < entries.end; ++i)
    descents += indices[i] <= indices[i - 1] ? 1 : 0;
  for (Index i = rows.begin; i < rows.end; ++i) {
    const Range row = matrix.row(i);
    if (row.begin == entries.begin || row.size() == 0) continue;
    descents -= indices[row.begin] <= indices[row.begin - 1] ? 1 : 0;
  }
  // The sign bit is set by a magnitude of 0, and by one of infinity or beyond.
  std::uint32_t signs = 0;
  for (Index i = entries.begin; i < entries.end; ++i) {
    const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(matrix.values[i]) & 0x7FFFFFFFU;
    signs |= (magnitude - 1) | (magnitude + 0x00800000U);
  }
  return descents == 0 && signs >> 31 == 0;
}

/// Sorts rows, and sums each run of duplicates into its first entry, leaving zeros in the others.
/// Returns whether all the values are finite and not zero.
bool sort_and_sum(SparseMatrix& matrix, Range rows) {
  Array<Entry> scratch;
  bool all_stay = true;
  for (Index i = rows.begin; i < rows.end; ++i) {
    const Range row = matrix.row(i);
    if (!std::is_sorted(matrix.indices.data() + row.begin, matrix.indices.data() + row.end)) {
      sort_row(matrix, row, scratch);
    }
    for (Index next = row.begin; next < row.end;) {
      const Index first = next;
      double sum = matrix.values[next++];
      while (next < row.end && matrix.indices[next] == matrix.indices[first]) {
        sum += std::exchange(matrix.values[next++], 0.0F);
      }
      const float value = matrix.values[first] = static_cast<float>(sum);
      all_stay &= next == first + 1 && value != 0 && std::isfinite(value);
    }
  }
  return all_stay;
}

void drop_zeros(SparseMatrix& matrix) {
  Index kept = 0;
  for (Index i = 0; i < matrix.rows; ++i) {
    const Range row = matrix.row(i);
    matrix.offsets[i] = kept;
    for (Index entry = row.begin; entry < row.end; ++entry) {
      matrix.indices[kept] = matrix.indices[entry];
      matrix.values[kept] = matrix.values[entry];
      kept += matrix.values[entry] != 0 ? 1 : 0;
    }
  }
  matrix.offsets[matrix.rows] = kept;
  matrix.indices.truncate(kept);
  matrix.values.truncate(kept);
}

bool sort_and_sum_on_all_cores(SparseMatrix& matrix) {
  constexpr Index kEntriesAThread = 1 << 20;
  const Index entries = matrix.nonzeros();
  const Index parts = entries < 2 * kEntriesAThread
                          ? 1
                          : std::min<Index>(usable_cores(), entries / kEntriesAThread);
  const auto first_row = [&](Index part) -> Index {
    return std::lower_bound(matrix.offsets.begin(), matrix.offsets.begin() + matrix.rows,
                            entries * part / parts) -
           matrix.offsets.begin();
  };
  const auto finish_part = [&](Index part) {
    const Range rows{first_row(part), first_row(part + 1)};
    return are_finished(matrix, rows) || sort_and_sum(matrix, rows);
  };
  // A ThreadPool would take the smallest values for zeros.
  std::vector<std::future<bool>> others;
  others.reserve(parts - 1);
  for (Index part = 1; part < parts; ++part) others.push_back(std::async(finish_part, part));
  bool all_stay = finish_part(0);
  for (std::future<bool>& other : others) all_stay &= other.get();
  return all_stay;
}

void require_sortable_rows(std::string_view file, const SparseMatrix& matrix) {
  Index longest = 0;
  for (Index row = 0; row < matrix.rows; ++row) longest = std::max(longest, matrix.row(row).size());
  if (longest > kLargestDimension) {
    refuse_file(file, "a row has more than {} entries. Sum its duplicates, and save again.",
                kLargestDimension);
  }
}

void require_finite_values(std::string_view file, const SparseMatrix& matrix) {
  const float* value = std::find_if(matrix.values.begin(), matrix.values.end(),
                                    [](float x) { return !std::isfinite(x); });
  if (value == matrix.values.end()) return;
  const Index entry = value - matrix.values.begin();
  const Index* row_end = std::upper_bound(matrix.offsets.begin(), matrix.offsets.end(), entry);
  refuse_file(file, "the value at row {}, column {} is {}. Replace or rescale it, and save again.",
              row_end - matrix.offsets.begin() - 1, matrix.indices[entry],
              std::isnan(*value) ? "NaN" : "infinite or too large for float32");
}

}  // namespace

SparseMatrix group_by_row(Index rows, Index columns, std::span<const std::int32_t> row_of,
                          std::span<const std::int32_t> column_of, std::span<const float> values) {
  const Index count = std::ssize(values);
  SparseMatrix matrix{rows, columns, Array<Index>(rows + 1), Array<std::int32_t>(count),
                      Array<float>(count)};
  for (const std::int32_t row : row_of) ++matrix.offsets[row];
  std::partial_sum(matrix.offsets.begin(), matrix.offsets.end(), matrix.offsets.begin());
  // Filling each row from its end leaves its offset at its start.
  for (Index i = count - 1; i >= 0; --i) {
    const Index place = --matrix.offsets[row_of[i]];
    matrix.indices[place] = column_of[i];
    matrix.values[place] = values[i];
  }
  return matrix;
}

void make_canonical(SparseMatrix& matrix) {
  sort_and_sum(matrix, {0, matrix.rows});
  drop_zeros(matrix);
}

bool is_finished(const SparseMatrix& matrix) { return are_finished(matrix, {0, matrix.rows}); }

void require_possible_shape(std::string_view file, Index rows, Index columns) {
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > kLargestDimension) {
    refuse_file(file, "its shape is ({}, {}). Rows and features must number 1 to {}.", rows,
                columns, kLargestDimension);
  }
  require_memory_to_read(file, 8 * static_cast<double>(rows), fmt::format("{} rows", rows));
}

void finish_matrix(std::string_view file, SparseMatrix& matrix) {
  if (matrix.nonzeros() > kLargestDimension) require_sortable_rows(file, matrix);
  try {
    if (sort_and_sum_on_all_cores(matrix)) return;
  } catch (const std::bad_alloc&) {
    refuse_to_read_on(file);
  }
  drop_zeros(matrix);
  require_finite_values(file, matrix);
}

SparseMatrix finish_coordinates(std::string_view file, Index rows, Index columns,
                                Array<std::int32_t> row_of, Array<std::int32_t> column_of,
                                Array<float> values) {
  const bool row_by_row = std::ranges::is_sorted(row_of);
  require_memory_to_read(file, 8 * static_cast<double>(rows + (row_by_row ? 0 : values.size())),
                         fmt::format("{} rows with {} non-zeros", rows, values.size()));
  SparseMatrix matrix;
  if (row_by_row) {
    matrix = {rows, columns, Array<Index>(rows + 1), std::move(column_of), std::move(values)};
    Index entry = 0;
    for (Index row = 0; row < rows; ++row) {
      while (entry < row_of.size() && row_of[entry] == row) ++entry;
      matrix.offsets[row + 1] = entry;
    }
  } else {
    matrix = group_by_row(rows, columns, row_of, column_of, values);
  }
  finish_matrix(file, matrix);
  return matrix;
}

}  // namespace sparsetrain
