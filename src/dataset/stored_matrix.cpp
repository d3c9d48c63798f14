#include "dataset/stored_matrix.hpp"

#include <array>

namespace sparsetrain {

StoredMatrix::StoredMatrix(const std::string& name)
    : offsets_(name), indices_(name), values_(name) {
  offsets_.append(std::array<Index, 1>{0});
}

void StoredMatrix::append(const SparseMatrix& matrix) {
  Array<Index> ends(std::span(matrix.offsets).subspan(1, matrix.rows));
  for (Index& end : ends) end += nonzeros();
  offsets_.append(ends);
  indices_.append(std::span(matrix.indices).first(matrix.nonzeros()));
  values_.append(std::span(matrix.values).first(matrix.nonzeros()));
}

void StoredMatrix::spill() {
  offsets_.spill();
  indices_.spill();
  values_.spill();
}

Array<Index> StoredMatrix::offsets(Range rows) const {
  return offsets_.read({rows.begin, rows.end + 1});
}

SparseMatrix StoredMatrix::read(Range rows, Index columns) const {
  Array<Index> starts = offsets(rows);
  const Range entries{starts[0], starts[rows.size()]};
  for (Index& start : starts) start -= entries.begin;
  return {rows.size(), columns, std::move(starts), indices_.read(entries), values_.read(entries)};
}

SparseMatrix StoredMatrix::take(Index columns) {
  return {rows(), columns, offsets_.take(), indices_.take(), values_.take()};
}

}  // namespace sparsetrain
