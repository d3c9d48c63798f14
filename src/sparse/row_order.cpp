#include "sparse/row_order.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/math/random_keys.hpp"

namespace sparsetrain {

// The bias of the remainder is below 2^-32 for any row count.
Index draw_below(std::uint64_t key, Index counter, Index limit) {
  return static_cast<Index>(subkey(key, counter) % static_cast<std::uint64_t>(limit));
}

Array<std::int32_t> all_rows(Index rows) {
  Array<std::int32_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// std::shuffle may differ between standard libraries.
void shuffle_rows(std::span<std::int32_t> rows, std::uint64_t key) {
  for (Index i = std::ssize(rows) - 1; i > 0; --i) {
    std::swap(rows[i], rows[draw_below(key, i, i + 1)]);
  }
}

SplitRule::SplitRule(Index rows, double fraction, bool at_random, std::uint64_t seed)
    : rows_(rows),
      training_(static_cast<Index>(static_cast<double>(rows) * (1 - fraction))),
      at_random_(at_random),
      key_(stream_key(seed, Stream::kSplit)) {}

RowSplit SplitRule::apply(Range rows, Index kept_before) const {
  const Index wanted = training_ - kept_before;
  RowSplit split{Array<std::int32_t>(std::min(rows.size(), wanted)),
                 Array<std::int32_t>(std::min(rows.size(), rows_ - rows.begin - wanted))};
  Index kept = 0;
  for (std::int32_t i = 0; i < rows.size(); ++i) {
    // Keeping a row with probability (still wanted) / (still to come) makes every subset as likely.
    const Index row = rows.begin + i;
    const Index draw = at_random_ ? draw_below(key_, row, rows_ - row) : 0;
    if (draw < wanted - kept) {
      split.training[kept++] = i;
    } else {
      split.validation[i - kept] = i;
    }
  }
  split.training.truncate(kept);
  split.validation.truncate(rows.size() - kept);
  return split;
}

RowSplit split_rows(Index rows, double fraction, bool at_random, std::uint64_t seed) {
  return SplitRule(rows, fraction, at_random, seed).apply({0, rows}, 0);
}

}  // namespace sparsetrain
