#include "encoding/table_encoding.hpp"

#include <fmt/format.h>

#include <cstring>
#include <functional>

#include "base/checksum.hpp"
#include "base/utf8.hpp"

namespace sparsetrain {

bool TableColumn::is_possible() const {
  const auto all_within = [](const std::vector<double>& values, double least, double most) {
    return std::ranges::all_of(values, [=](double x) { return x >= least && x <= most; });
  };
  return has_knots() != knots.empty() && knots.size() == ranks.size() &&
         std::ranges::adjacent_find(knots, std::greater_equal()) == knots.end() &&
         all_within(knots, -0x1p128, 0x1p128) && all_within(ranks, 0, 1);
}

std::string slot_id(Index column, Index slot) {
  if (slot >= kKnotSlots) return fmt::format("{}:knot{}", column, slot - kKnotSlots);
  if (slot >= kHourSlots) return fmt::format("{}:hour{}", column, slot - kHourSlots);
  if (slot >= kWeekdaySlots) return fmt::format("{}:weekday{}", column, slot - kWeekdaySlots);
  return fmt::format("{}:{}", column, std::array{"missing", "other", "rank"}[slot]);
}

std::array<Index, 2> calendar_slots(double seconds) {
  constexpr Index kWeek = Index{7} * 24;
  constexpr Index kSinceMonday = Index{3} * 24;  // 1970 began on a Thursday.
  const auto hours = static_cast<Index>(std::floor(seconds / 3600)) + kSinceMonday;
  const Index of_week = (hours % kWeek + kWeek) % kWeek;
  return {kWeekdaySlots + of_week / 24, kHourSlots + of_week % 24};
}

ValueId::ValueId(Index column)
    : start_(std::to_chars(text_.data(), text_.data() + 20, column).ptr) {
  *start_++ = '=';
}

char* ValueId::append(char* end, std::string_view part) {
  if (part.size() <= kLongest) return std::ranges::copy(part, end).out;
  constexpr std::size_t kKept = kLongest - 17;
  return fmt::format_to(std::copy_n(part.begin(), kKept, end), "#{:016x}",
                        hash_of(std::as_bytes(std::span(part))));
}

std::string_view ValueId::of(std::string_view value, std::string_view space) {
  char* end = start_;
  if (!space.empty()) {
    end = append(end, space);
    *end++ = '^';
  }
  return {text_.data(), append(end, value)};
}

std::string_view ValueId::of_word(std::string_view word) {
  const auto lower = [](char c) { return parsing::in_lower_case(c); };
  return {text_.data(), std::ranges::transform(word.substr(0, kLongest), start_, lower).out};
}

std::string_view ValueId::of_number(double whole) {
  return {text_.data(),
          std::to_chars(start_, start_ + kLongest, static_cast<std::int64_t>(whole)).ptr};
}

CellEncoder::CellEncoder(std::shared_ptr<const TableEncoding> table,
                         std::shared_ptr<const IdList> ids, Index features)
    : table_(std::move(table)), ids_(std::move(ids)), features_(features) {
  for (const TableColumn& column : table_->columns) {
    std::vector<std::int32_t>& slots = slots_.emplace_back(
        column.has_knots() ? kKnotSlots + column.knots.size() : std::size_t{kRankSlot});
    for (Index slot = 0; slot < std::ssize(slots); ++slot)
      slots[slot] = feature_of(slot_id(std::ssize(slots_) - 1, slot));
    if (column.kind == ColumnKind::kVector) slots[kMissingSlot] = IdList::kUnknown;
  }
}

std::string CellEncoder::complaint(Index number, std::string_view cell) const {
  const TableColumn& column = table_->columns[number];
  return fmt::format("column {} holds {}, but has {}", shown_name(column.name),
                     column.kind == ColumnKind::kNumber ? "numbers, such as 1234.5"
                     : column.kind == ColumnKind::kDate ? "dates, such as 2024-12-31 23:59"
                                                        : "finite numbers, or name:number pairs",
                     shown_name(cell));
}

}  // namespace sparsetrain
