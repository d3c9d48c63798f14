#pragma once

#include <cstdint>
#include <span>

#include "base/array.hpp"

namespace sparsetrain {

/// Draw number `counter` of the key, from 0 to limit - 1.
Index draw_below(std::uint64_t key, Index counter, Index limit);

/// 0, 1, ..., rows - 1.
Array<std::int32_t> all_rows(Index rows);

/// A permutation that depends on the key and the length alone.
void shuffle_rows(std::span<std::int32_t> rows, std::uint64_t key);

/// Both sides ascend.
struct RowSplit {
  Array<std::int32_t> training;
  Array<std::int32_t> validation;
};

/// Keeps floor(rows * (1 - fraction)) rows for training: the first ones, or random ones.
class SplitRule {
 public:
  SplitRule(Index rows, double fraction, bool at_random, std::uint64_t seed);

  /// Splits some of the rows, given how many before them are kept. It counts from their first.
  RowSplit apply(Range rows, Index kept_before) const;

 private:
  Index rows_;
  Index training_;
  bool at_random_;
  std::uint64_t key_;
};

/// Applies that rule to all rows.
RowSplit split_rows(Index rows, double fraction, bool at_random, std::uint64_t seed);

}  // namespace sparsetrain
