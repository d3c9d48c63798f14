#include "encoding/table_encoding.hpp"

#include <fmt/format.h>

#include <functional>

#include "base/utf8.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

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

// XXH3's seed would not serve for the column: short texts collide under seeds that are close.
std::uint64_t key_of(Index column, std::string_view value) {
  return XXH3_64bits(value.data(), value.size()) +
         static_cast<std::uint64_t>(column) * 0x9E3779B97F4A7C15;
}

std::uint64_t key_of(Index column, std::int64_t whole) {
  return key_of(column, {reinterpret_cast<const char*>(&whole), sizeof(whole)});
}

char* ValueSpeller::append(char* end, std::string_view part) {
  if (part.size() <= kLongest) return std::ranges::copy(part, end).out;
  constexpr std::size_t kKept = kLongest - 17;
  return fmt::format_to(std::copy_n(part.begin(), kKept, end), "#{:016x}", key_of(0, part));
}

std::string_view ValueSpeller::joined(std::string_view value, std::string_view space) {
  char* end = append(text_.data(), space);
  if (!space.empty()) *end++ = '^';
  return {text_.data(), append(end, value)};
}

std::string_view ValueSpeller::of_word(std::string_view word) {
  const auto lower = [](char c) { return parsing::in_lower_case(c); };
  return {text_.data(), std::ranges::transform(word.substr(0, kLongest), text_.data(), lower).out};
}

CellEncoder::CellEncoder(std::shared_ptr<const TableEncoding> table, const IdList* ids,
                         Index features)
    : table_(std::move(table)), hashed_features_(ids == nullptr ? features : 0) {
  const std::vector<TableColumn>& columns = table_->columns;
  for (const TableColumn& column : columns) {
    std::vector<std::int32_t>& slots = slots_.emplace_back(
        column.has_knots() ? kKnotSlots + column.knots.size() : std::size_t{kRankSlot});
    for (Index slot = 0; slot < std::ssize(slots); ++slot) {
      const std::string id = slot_id(std::ssize(slots_) - 1, slot);
      slots[slot] = ids != nullptr ? ids->find(id) : hashed_column(id, features);
    }
    if (column.kind == ColumnKind::kVector) slots[kMissingSlot] = IdList::kUnknown;
  }
  for (Index feature = 0; ids != nullptr && feature < ids->size(); ++feature) {
    const std::string_view id = (*ids)[feature];
    const std::size_t sign = id.find('=');
    const std::uint64_t column = whole_number_of(id.substr(0, sign)).value_or(columns.size());
    if (sign == std::string_view::npos || column >= columns.size()) continue;
    const std::string_view value = id.substr(sign + 1);
    const std::optional<double> whole =
        columns[column].kind == ColumnKind::kNumber ? number_in(value) : std::nullopt;
    const auto number = static_cast<Index>(column);
    const std::uint64_t key = whole && is_countable(*whole)
                                  ? key_of(number, static_cast<std::int64_t>(*whole))
                                  : key_of(number, value);
    if (features_.find(key) == 0) features_.add(key, feature + 1);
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
