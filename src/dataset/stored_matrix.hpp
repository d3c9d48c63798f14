#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "io/bytes/packed_numbers.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

constexpr Index matrix_bytes(Index rows, Index nonzeros) { return 8 * (rows + nonzeros); }

/// The rows of several matrices, one after another, in memory or on disk.
class StoredMatrix {
 public:
  explicit StoredMatrix(const std::string& name);

  Index rows() const { return offsets_.size() - 1; }
  Index nonzeros() const { return indices_.size(); }
  Index bytes() const { return matrix_bytes(rows(), nonzeros()); }

  void append(const SparseMatrix& matrix);
  void spill();

  SparseMatrix read(Range rows, Index columns) const;

  /// Where each of these rows starts among all non-zeros, and where the last ends.
  Array<Index> offsets(Range rows) const;

  /// Hands over all rows, unless they were spilled.
  SparseMatrix take(Index columns);

 private:
  PackedOffsets offsets_;
  SpillBuffer<std::int32_t> indices_;
  SpillBuffer<float> values_;
};

/// The piece that holds a row, among pieces whose `rows` follow one another from 0.
template <class Piece>
const Piece& piece_holding(const std::vector<Piece>& pieces, Index row) {
  return *std::ranges::upper_bound(pieces, row, {}, [](const Piece& one) { return one.rows.end; });
}

}  // namespace sparsetrain
