#include "dataset/joined_ids.hpp"

#include <algorithm>

#include "sparse/reorder.hpp"

namespace sparsetrain {

std::vector<std::int32_t> JoinedIds::add(const IdList& ids, bool are_classes) {
  std::vector<std::int32_t> numbers(ids.size());
  for (Index i = 0; i < ids.size(); ++i)
    numbers[i] = are_classes ? ids_->add(ids[i]) : ids_->add_id(ids[i]);
  return numbers;
}

void JoinedRowIds::add(const IdList& ids) {
  std::ranges::copy(ids_.add(ids), std::back_inserter(numbers_));
}

SparseMatrix JoinedRowIds::gather(const std::string& name, SparseMatrix matrix) const {
  Array<std::int32_t> row_of(matrix.nonzeros());
  for (Index row = 0; row < matrix.rows; ++row) {
    std::fill_n(row_of.data() + matrix.offsets[row], matrix.row(row).size(), place_of_row(row));
  }
  return finish_coordinates(name, sorted()->size(), matrix.columns, std::move(row_of),
                            std::move(matrix.indices), std::move(matrix.values));
}

}  // namespace sparsetrain
