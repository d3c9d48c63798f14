#pragma once

#include <cstdint>

#include "dataset/rows.hpp"

// They hold out of a stream just what is held out of the same rows in memory.

namespace sparsetrain {

struct StreamSplit {
  RowStream training;
  RowStream validation;
};

/// As split_rows().
StreamSplit split_stream(const RowStream& all, double fraction, bool at_random, std::uint64_t seed);

/// As HistorySplit. It reads all the rows. With `normalizes`, their scales are worked out again.
StreamSplit split_streamed_histories(const RowStream& all, double fraction, std::uint64_t seed,
                                     bool normalizes);

}  // namespace sparsetrain
