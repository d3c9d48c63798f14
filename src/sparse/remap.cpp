#include "sparse/remap.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/machine.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain {
namespace {

ColumnMap by_table(Index size, const std::function<std::int32_t(Index)>& place_of) {
  std::vector<std::int32_t> places(size);
  for (Index column = 0; column < size; ++column) places[column] = place_of(column);
  return [places = std::move(places)](std::int32_t column) { return places[column]; };
}

}  // namespace

Dropped move_columns(std::string_view file, SparseMatrix& matrix, Index columns,
                     const ColumnMap& map) {
  std::vector<std::int32_t> lost;
  for (Index k = 0; k < matrix.nonzeros(); ++k) {
    const Index place = map(matrix.indices[k]);
    const bool fits = place >= 0 && place < columns;
    if (!fits) {
      lost.push_back(matrix.indices[k]);
      matrix.values[k] = 0;
    }
    matrix.indices[k] = fits ? static_cast<std::int32_t>(place) : 0;
  }
  const Index kept = matrix.nonzeros() - std::ssize(lost);
  matrix.columns = columns;
  finish_matrix(file, matrix);
  std::ranges::sort(lost);
  return {std::unique(lost.begin(), lost.end()) - lost.begin(), std::ssize(lost), kept,
          lost.empty() ? 0 : lost.front()};
}

std::shared_ptr<const SparseMatrix> with_moved_columns(std::string_view file,
                                                       const SparseMatrix& matrix, Index columns,
                                                       const ColumnMap& map, Dropped* dropped) {
  require_memory_to_read(file, 8 * static_cast<double>(matrix.nonzeros() + matrix.rows),
                         "matching its columns");
  SparseMatrix copy = copy_of(matrix);
  const Dropped lost = move_columns(file, copy, columns, map);
  if (dropped != nullptr) *dropped = lost;
  return std::make_shared<SparseMatrix>(std::move(copy));
}

ColumnMap by_id(const IdList& ids, const IdList& known) {
  return by_table(ids.size(), [&](Index column) { return known.find(ids[column]); });
}

ColumnMap by_hash(const IdList* ids, Index columns, Index shift, bool hashes_spellings) {
  if (ids != nullptr) {
    return by_table(ids->size(), [&](Index column) {
      const std::string_view id = (*ids)[column];
      return hashed_column(hashes_spellings ? id : plain_id(id), columns);
    });
  }
  return [=](std::int32_t column) {
    const Index index = column + shift;
    return index < 0 ? -1 : hashed_column(static_cast<std::uint64_t>(index), columns);
  };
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

bool are_equal(const SparseMatrix& a, const SparseMatrix& b) {
  return a.columns == b.columns && std::ranges::equal(a.offsets, b.offsets) &&
         std::ranges::equal(a.indices, b.indices) && std::ranges::equal(a.values, b.values);
}

std::shared_ptr<const IdList> extended(std::shared_ptr<const IdList> ids, const IdList* more) {
  if (!ids || more == nullptr || count_known(*more, *ids) == more->size()) return ids;
  auto all = std::make_shared<IdList>(*ids);
  for (Index i = 0; i < more->size(); ++i) all->add_id((*more)[i]);
  return all;
}

Index count_known(const IdList& ids, const IdList& known) {
  if (&ids == &known) return ids.size();
  Index count = 0;
  for (Index i = 0; i < ids.size(); ++i) count += known.find(ids[i]) >= 0 ? 1 : 0;
  return count;
}

std::vector<Index> as_whole_numbers(const IdList& ids) {
  std::vector<Index> numbers;
  for (Index i = 0; i < ids.size(); ++i) {
    const std::string_view id = plain_id(ids[i]);
    Index number = -1;
    if (std::from_chars(id.begin(), id.end(), number).ptr != id.end() || number < 0) return {};
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace sparsetrain
