#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <span>

#include "base/array.hpp"

namespace sparsetrain {

/// Row and column numbers are 32-bit; positions among the non-zeros are 64-bit.
inline constexpr Index kLargestDimension = std::numeric_limits<std::int32_t>::max();

inline std::uint64_t next_identity() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

/// Compressed sparse rows. Past the readers every column is in range, every value is finite and
/// not zero, and each row's columns ascend strictly, so nothing downstream checks again.
struct SparseMatrix {
  Index rows = 0;
  Index columns = 0;
  Array<Index> offsets;         ///< [rows + 1]
  Array<std::int32_t> indices;  ///< [non-zeros]
  Array<float> values;          ///< [non-zeros]

  /// Unlike an address it is never reused, so a device can tell whether its copy is of this matrix.
  std::uint64_t identity = next_identity();

  Index nonzeros() const { return offsets[rows]; }
  Range row(Index i) const { return {offsets[i], offsets[i + 1]}; }

  std::span<const std::int32_t> columns_of(Index i) const {
    return {indices.data() + offsets[i], indices.data() + offsets[i + 1]};
  }
  std::span<const float> values_of(Index i) const {
    return {values.data() + offsets[i], values.data() + offsets[i + 1]};
  }
};

}  // namespace sparsetrain
