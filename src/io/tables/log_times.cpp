#include "io/tables/log_times.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "encoding/cells.hpp"
#include "io/tables/records.hpp"

namespace sparsetrain::parsing {
namespace {

double ticks_a_second_of(double unix_time) {
  double ticks = 1;
  while (ticks < 1e9 && unix_time > 4.2e9 * ticks) ticks *= 1000;
  return ticks;
}

std::optional<double> bare_date_in(std::string_view cell) {
  if (cell.size() != 8 || !(cell.starts_with("19") || cell.starts_with("20"))) return {};
  return time_in(fmt::format("{}-{}-{}", cell.substr(0, 4), cell.substr(4, 2), cell.substr(6)));
}

}  // namespace

bool looks_like_unix_time(std::string_view cell) {
  const double number = real_from<double>(cell).value_or(0);
  const double seconds = number / ticks_a_second_of(number);
  return seconds >= 6e8 && seconds <= 4.2e9;
}

LogTimes::LogTimes(const TableLayout& layout, Index column)
    : layout_(layout),
      column_(column),
      has_bare_dates_(
          layout.share_of(column, [](auto cell) { return bare_date_in(cell).has_value(); }) == 1),
      has_calendar_(has_bare_dates_ || layout.share_of(column, looks_like_date) > 0.5 ||
                    layout.share_of(column, looks_like_unix_time) > 0.5) {
  for (const SampleRecord& record : layout.sample) {
    if (has_calendar_ && looks_like_unix_time(record[column]))
      ticks_a_second_ = ticks_a_second_of(number_in(record[column]).value_or(0));
  }
}

double LogTimes::at(Index line, std::string_view cell) const {
  cell = trimmed(cell);
  if (means_missing(cell)) return NAN;
  if (const std::optional<double> number = has_bare_dates_ ? std::nullopt : number_in(cell))
    return *number / ticks_a_second_;
  if (const std::optional<double> time = has_bare_dates_ ? bare_date_in(cell) : time_in(cell))
    return *time;
  layout_.refuse_at(
      line, "the --time column {} has {}. Write a number, or a date such as 2024-12-31 23:59.",
      shown_name(layout_.names[column_]), shown_name(cell));
}

void LogTimes::require_as_in_training(bool had_dates) const {
  if (had_dates == has_calendar_) return;
  refuse_file(layout_.file,
              "its times, such as {}, are {}, and those that the model's half-life is for were {}. "
              "Write them as in training, or give a --half-life that suits them.",
              shown_name(layout_.sample.front()[column_]), has_calendar_ ? "dates" : "no dates",
              had_dates ? "dates" : "plain numbers");
}

double LogTimes::half_life(std::string_view text) const {
  constexpr double kHour = 3600;
  constexpr std::string_view kUnits = "shdwy";
  constexpr std::array kSeconds{1.0, kHour, 24 * kHour, 7 * 24 * kHour, 365.25 * 24 * kHour};
  const std::size_t unit = kUnits.find(text.back());
  const bool has_unit = unit != std::string_view::npos;
  const double count = number_in(text.substr(0, text.size() - (has_unit ? 1 : 0))).value_or(0);
  if (!(count > 0) || count > 1e100) {
    refuse("--half-life takes none, or a time above 0 such as 90s, 12h, 30d, 8w or 1y, not {}.",
           shown_name(text));
  }
  if (has_unit && !has_calendar_) {
    refuse_file(layout_.file,
                "its times, such as {}, are no dates. Give --half-life a bare number, in their "
                "own units.",
                shown_name(layout_.sample.front()[column_]));
  }
  if (has_unit) return count * kSeconds[unit];
  if (has_calendar_ && count / ticks_a_second_ < kHour) {
    refuse_file(layout_.file,
                "its times are dates, so --half-life {0} would be under an hour. Give it a unit, "
                "as in {0}d for days or {0}s for seconds.",
                text);
  }
  return count / ticks_a_second_;
}

}  // namespace sparsetrain::parsing
