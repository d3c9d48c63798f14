#pragma once

#include <cstdint>
#include <string>

#include "base/growing_array.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain {

/// Entries that come in any order, from a reader that cannot tell how many will.
class GrowingCoordinates {
 public:
  explicit GrowingCoordinates(const std::string& file)
      : file_(file), row_of_(file), column_of_(file), values_(file) {}

  void add(Index row, Index column, float value) {
    row_of_.push_back(static_cast<std::int32_t>(row));
    column_of_.push_back(static_cast<std::int32_t>(column));
    values_.push_back(value);
  }

  SparseMatrix finish(Index rows, Index columns) {
    return finish_coordinates(file_, rows, columns, row_of_.take(), column_of_.take(),
                              values_.take());
  }

 private:
  std::string file_;
  GrowingArray<std::int32_t> row_of_;
  GrowingArray<std::int32_t> column_of_;
  GrowingArray<float> values_;
};

}  // namespace sparsetrain
