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

}  // namespace sparsetrain
