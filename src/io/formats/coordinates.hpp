#pragma once

#include <cstdint>
#include <string>

#include "base/growing_array.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain::parsing {

/// A matrix's entries, in any order.
class Coordinates {
 public:
  explicit Coordinates(const std::string& file)
      : file_(file), rows_(file), columns_(file), values_(file) {}

  /// Zeros take no memory.
  void add(Index row, Index column, float value) {
    if (value == 0) return;
    rows_.push_back(static_cast<std::int32_t>(row));
    columns_.push_back(static_cast<std::int32_t>(column));
    values_.push_back(value);
  }

  /// Moves each entry from row `i` to row `new_rows[i]`.
  void move_rows(const std::int32_t* new_rows) {
    for (Index k = 0; k < rows_.size(); ++k) rows_[k] = new_rows[rows_[k]];
  }

  SparseMatrix finish(Index rows, Index columns) {
    return finish_coordinates(file_, rows, columns, rows_.take(), columns_.take(), values_.take());
  }

 private:
  std::string file_;
  GrowingArray<std::int32_t> rows_;
  GrowingArray<std::int32_t> columns_;
  GrowingArray<float> values_;
};

}  // namespace sparsetrain::parsing
