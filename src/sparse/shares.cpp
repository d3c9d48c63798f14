#include "sparse/shares.hpp"

#include <utility>

namespace sparsetrain {

SparseMatrix share_of(const SparseMatrix& matrix, Ownership ownership) {
  const Range rows{0, matrix.rows};
  const Index count = count_owned(matrix, rows, ownership);
  SparseMatrix share{matrix.rows, matrix.columns, Array<Index>(matrix.rows + 1),
                     Array<std::int32_t>(count + 1), Array<float>(count + 1)};
  copy_owned(matrix, rows, ownership, share.offsets.data() + 1, share.indices.data(),
             share.values.data());
  share.indices.truncate(count);
  share.values.truncate(count);
  return share;
}

std::vector<SparseMatrix> split_by_owner(const SparseMatrix& matrix, int owners, int shift) {
  const auto owner_of = [=](std::int32_t column) {
    return (static_cast<unsigned>(column) + shift) % static_cast<unsigned>(owners);
  };
  std::vector<Index> counts(owners);
  for (Index k = 0; k < matrix.nonzeros(); ++k) ++counts[owner_of(matrix.indices[k])];
  std::vector<SparseMatrix> shares(owners);
  for (int owner = 0; owner < owners; ++owner) {
    const Index count = std::exchange(counts[owner], 0);
    shares[owner] = {matrix.rows, matrix.columns, Array<Index>(matrix.rows + 1),
                     Array<std::int32_t>(count), Array<float>(count)};
  }
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index k = matrix.offsets[row]; k < matrix.offsets[row + 1]; ++k) {
      const unsigned owner = owner_of(matrix.indices[k]);
      shares[owner].indices[counts[owner]] = matrix.indices[k];
      shares[owner].values[counts[owner]++] = matrix.values[k];
    }
    for (int owner = 0; owner < owners; ++owner) shares[owner].offsets[row + 1] = counts[owner];
  }
  return shares;
}

}  // namespace sparsetrain
