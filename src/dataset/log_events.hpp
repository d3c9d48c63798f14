#pragma once

#include <cmath>
#include <span>

#include "io/file_contents.hpp"

// Histories from the lines of a log that has times.

namespace sparsetrain {

struct Histories {
  SparseMatrix matrix;
  SparseMatrix passed;  ///< as in FileContents

  /// Under a half-life, [users] what the age of each one's latest event leaves of its weight.
  Array<float> recency{};
};

/// From the events of [from, until), with the values that `log` asks for. A half-life counts back
/// from each user's latest event, so that no user's row depends on the others.
Histories histories_of(std::string_view file, std::span<const Event> events, Index users,
                       Index items, const LogEncoding& log, double from = -HUGE_VAL,
                       double until = HUGE_VAL);

/// Gives the events that have no time the earliest. Returns how many there were. Throws an
/// InputError if all lack one.
Index fill_missing_times(std::string_view file, std::span<Event> events);

}  // namespace sparsetrain
