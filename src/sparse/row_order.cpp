#include "sparse/row_order.hpp"

#include <algorithm>
#include <array>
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
  // Each draw is made some swaps early, so that its row is in the cache by its turn.
  constexpr Index kAhead = 32;
  std::array<Index, kAhead> draws{};
  for (Index i = std::ssize(rows) - 1; i + kAhead > 0; --i) {
    Index& draw = draws[(i + kAhead) % kAhead];
    if (i + kAhead < std::ssize(rows)) std::swap(rows[i + kAhead], rows[draw]);
    if (i <= 0) continue;
    draw = draw_below(key, i, i + 1);
    __builtin_prefetch(&rows[draw], 1);
  }
}

}  // namespace sparsetrain
