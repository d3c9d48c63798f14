#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "backend/cuda/queue.hpp"

namespace sparsetrain::cuda {

void lay_out_matrix(Arena& arena, Index rows, Index nonzeros, Csr& view);

/// A copy of one matrix in device memory.
class ResidentMatrix {
 public:
  bool holds(const SparseMatrix& matrix) const { return identity_ == matrix.identity; }

  /// What take() would add to the memory in use.
  Index growth(const SparseMatrix& matrix) const;
  void take(const Queue& queue, const SparseMatrix& matrix);

  const Csr& view() const { return view_; }

 private:
  DeviceBuffer memory_;
  std::uint64_t identity_ = 0;
  Csr view_{};
};

/// The training matrices in device memory, where each stays from pass to pass until another takes
/// its place. Weights and scales could change unseen, so they come with each pass's order.
class ResidentData {
 public:
  /// Makes the pass resident, or returns false. Only training matrices are worth the upload, and
  /// only if they leave `reserved` bytes, and room for `sharers` replicas to do the same.
  bool take(const Queue& queue, const Pass& pass, int sharers, Index reserved);

  const Csr& features() const { return features_.view(); }
  const Csr& targets() const { return targets_.view(); }

  /// One for each row of the pass's order.
  const Pick* picks() const { return reinterpret_cast<const Pick*>(picks_.data()); }

 private:
  ResidentMatrix features_;
  ResidentMatrix targets_;
  DeviceBuffer picks_;
};

inline Pick pick_row(const Examples& examples, std::int32_t row) {
  return {row, examples.row_scales.empty() ? 1 : examples.row_scales[row],
          examples.weights.empty() ? 1 : examples.weights[row]};
}

}  // namespace sparsetrain::cuda
