#pragma once

#include <cstdint>
#include <optional>

#include "base/growing_array.hpp"
#include "sparse/batches.hpp"

namespace sparsetrain {

/// Holds rows that are gathered from several chunks, or just their order, in memory that it reuses.
class Window {
 public:
  void clear();

  // Rows are appended by both of these, which two threads may call at once.
  void append_features(const Rows& rows);
  void append_others(const Rows& rows);

  /// Sets the order of the `count` rows that are being appended, which may go on meanwhile. Without
  /// a key it is that of their appending.
  void order_rows(Index count, std::optional<std::uint64_t> key);

  /// What was appended, in the order that order_rows() has set.
  Rows finish();

  /// The same rows in the order that the key gives.
  Rows shuffled(Rows rows, std::uint64_t key);

 private:
  static constexpr const char* kName = "a window of the streamed data";

  class Matrix {
   public:
    void clear();
    void append(const SparseMatrix& matrix, std::span<const std::int32_t> rows);

    /// Adds empty rows, until it has so many.
    void pad_to(Index rows);
    Index rows() const { return offsets_.size() - 1; }

    /// Null if nothing was appended.
    const SparseMatrix* finish();

   private:
    GrowingArray<Index> offsets_{kName};
    GrowingArray<std::int32_t> indices_{kName};
    GrowingArray<float> values_{kName};
    SparseMatrix view_;
  };

  Matrix features_;
  Matrix targets_;
  Matrix seen_;
  Matrix missed_;
  GrowingArray<float> weights_{kName};
  GrowingArray<float> row_scales_{kName};
  Array<std::int32_t> order_;
};

}  // namespace sparsetrain
