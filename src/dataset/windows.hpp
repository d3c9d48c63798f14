#pragma once

#include <array>
#include <cstdint>
#include <future>
#include <optional>
#include <vector>

#include "base/growing_array.hpp"
#include "dataset/rows.hpp"

namespace sparsetrain {

/// One pass over a stream, cut into windows of whole batches that each fit memory. With a key, the
/// chunks are shuffled, and then the rows of each window. Any window can be read without the
/// others.
class WindowPlan {
 public:
  WindowPlan(const RowStream& stream, Index window_bytes, Index batch_size = 1,
             std::optional<std::uint64_t> key = {});

  Index count() const { return std::ssize(window_starts_) - 1; }

  // A place is a row's position in the pass.
  Range places(Index window) const { return {window_starts_[window], window_starts_[window + 1]}; }
  Index window_holding(Index place) const;

  /// Shows a window's rows, a chunk at a time.
  void read(Index window, const Rows::Visit& visit) const;

  /// Puts those rows in the order in which they are taken.
  void shuffle(Index window, std::span<std::int32_t> rows) const;

 private:
  const RowStream* stream_;
  std::optional<std::uint64_t> key_;
  std::vector<std::int32_t> chunks_;
  std::vector<Index> chunk_starts_{0};
  std::vector<Index> window_starts_{0};
};

/// Holds one window at a time, in memory that it reuses.
class Window {
 public:
  void fill(const WindowPlan& plan, Index window);
  const Rows& rows() const { return rows_; }

 private:
  static constexpr const char* kName = "a window of the streamed data";

  class Matrix {
   public:
    void clear();
    void append(const SparseMatrix& matrix, std::span<const std::int32_t> rows);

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
  GrowingArray<float> weights_{kName};
  GrowingArray<float> row_scales_{kName};
  Array<std::int32_t> order_;
  Rows rows_;
};

/// Reads each window of a pass on a thread of its own, while the one before is in use.
class Windows {
 public:
  explicit Windows(WindowPlan plan) : plan_(std::move(plan)) {}
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;

  const WindowPlan& plan() const { return plan_; }

  /// Valid until the next call. Throws what reading it threw.
  const Rows& turn_to(Index window);

 private:
  WindowPlan plan_;
  std::array<Window, 2> held_;
  Index coming_ = -1;
  std::future<void> reading_;  ///< Last, since its destructor waits for the thread.
};

}  // namespace sparsetrain
