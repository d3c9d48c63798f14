#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "backend/cuda/queue.hpp"

namespace sparsetrain::cuda {

void lay_out_matrix(Arena& arena, Index rows, Index nonzeros, Csr& view);

/// A copy of one matrix in device memory, with the columns of one owner.
class ResidentMatrix {
 public:
  bool holds(const SparseMatrix& matrix, Ownership ownership = {}) const {
    return identity_ == matrix.identity && owners_ == ownership.owners;
  }

  /// What take() would add to the memory in use. Both are told how many non-zeros are `owned`.
  Index growth(const SparseMatrix& matrix, Index owned, Ownership ownership = {}) const;
  void take(const Queue& queue, const SparseMatrix& matrix, Index owned, Ownership ownership = {});

  const Csr& view() const { return view_; }

 private:
  DeviceBuffer memory_;
  std::uint64_t identity_ = 0;
  int owners_ = 1;
  Csr view_{};
};

/// The training matrices in device memory, where each stays from pass to pass until another takes
/// its place. A pass then uploads only the numbers of its rows.
class ResidentData {
 public:
  /// Makes the pass resident, or returns false. Only training matrices are worth the upload, and
  /// only if they leave `reserved` bytes, and room for `sharers` replicas to do the same.
  bool take(const Queue& queue, const Pass& pass, Ownership ownership, int sharers, Index reserved);

  /// The most that a batch of the pass has here.
  Index most_nonzeros(const Queue& queue, const Pass& pass);

  const Csr& features() const { return features_.view(); }
  const Csr& targets() const { return targets_.view(); }

  /// For the pass's order, from this place on.
  Picks picks(Index first) const {
    return {reinterpret_cast<const std::int32_t*>(order_.data()) + first, picks_.scales,
            picks_.weights};
  }

 private:
  struct RowValues {
    DeviceBuffer memory;
    std::uint64_t identity = 0;

    /// Null for no values. Those with no identity could have changed unseen, and are uploaded each
    /// time.
    const float* take(const Queue& queue, std::span<const float> values,
                      std::uint64_t their_identity);
  };

  ResidentMatrix features_;
  ResidentMatrix targets_;
  RowValues scales_;
  RowValues weights_;
  DeviceBuffer order_;
  DeviceBuffer counts_;
  Picks picks_{};
};

}  // namespace sparsetrain::cuda
