#pragma once

#include <string_view>

#include "io/tables/table_source.hpp"

namespace sparsetrain::parsing {

/// Seconds to nanoseconds since 1970, from 1989 to 2103.
bool looks_like_unix_time(std::string_view cell);

/// Reads a log's column of times. Dates and Unix times of any precision become seconds, and other
/// numbers stay as they are.
class LogTimes {
 public:
  LogTimes(const TableLayout& layout, Index column);

  /// NaN for a missing one. Throws an InputError.
  double at(Index line, std::string_view cell) const;

  /// --half-life, in the same units. Throws an InputError.
  double half_life(std::string_view text) const;

  bool has_dates() const { return has_calendar_; }

  /// A model's half-life is in the units of the times that it was trained on. Throws an InputError.
  void require_as_in_training(bool had_dates) const;

 private:
  const TableLayout& layout_;
  Index column_;
  double ticks_a_second_ = 1;
  bool has_bare_dates_;  ///< such as 20241231
  bool has_calendar_;
};

}  // namespace sparsetrain::parsing
