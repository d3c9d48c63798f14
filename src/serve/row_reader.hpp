#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/math/row_table.hpp"
#include "model/network.hpp"
#include "sparsetrain/predictor.hpp"

namespace sparsetrain::serve {

/// A row from C++ or from C.
struct AnyRow : SparseRow {
  std::span<const char* const> terminated_ids{};
  std::optional<std::span<const Entry>> encoded{};  ///< in place of all else: as a data set has it
};

struct RowEntries {
  std::span<const Entry> entries;
  Index ignored = 0;
};

/// Leaves one entry for each column, in order, and returns their end.
Entry* sum_repeats(Entry* begin, Entry* end, bool keeps_zeros = false);

/// Turns a caller's row into the first layer's inputs, as feature_map() does for a file.
class RowReader {
 public:
  explicit RowReader(const Network& network);

  /// How many entries read() needs, whatever a row's length: a longer row has repeats to sum.
  Index room() const { return features_ + features_ / 4 + 1; }

  /// Repeats may stay apart, which gives the same sums, unless `merged` is asked for. Throws an
  /// InputError.
  RowEntries read(const AnyRow& row, bool merged, Entry* room) const;

  /// Adds the `shared` part of a table's row to the `own` part, which starts `room`. Both ascend.
  std::span<const Entry> join(std::span<const Entry> shared, std::span<const Entry> own,
                              Entry* room) const;

 private:
  template <class Key>
  RowEntries read(std::span<const Key> keys, const SparseRow& row, bool merged, Entry* room) const;

  /// Of the row's times, if they count.
  std::optional<double> latest_time(std::span<const double> times, std::size_t features) const;

  // Each gives IdList::kUnknown for an id that the model lacks.
  std::int32_t column_of(std::int32_t column) const;
  std::int32_t column_of(std::uint64_t id) const;
  std::int32_t column_of(std::string_view id) const;
  std::int32_t column_of(const char* id) const;

  Index features_;
  Encoding encoding_;
  bool normalizes_;
  bool log_counts_;
};

}  // namespace sparsetrain::serve
