#pragma once

#include <functional>

#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// Blocks of input that are taken in turn, parsed side by side, and merged in their order. Each
/// function is told the thread that holds the block.
struct OrderedWork {
  std::function<bool(Index thread)> take;  ///< False if there is none left.
  std::function<void(Index thread)> parse;

  /// One block may be in one stage while the block before it is in a later one.
  std::function<void(Index thread, Index stage)> merge;
  Index stages = 1;
};

/// Throws what the earliest block threw, so no message depends on the number of threads.
void run_in_order(Index threads, const OrderedWork& work);

}  // namespace sparsetrain
