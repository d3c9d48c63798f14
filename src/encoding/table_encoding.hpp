#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "encoding/cells.hpp"
#include "encoding/id_list.hpp"
#include "encoding/key_map.hpp"
#include "sparsetrain/names.hpp"

// How the columns of a table become features. Each feature has an id, such as "3=Private" for a
// value of column 3 or "0:knot7", which the model lists or hashes like the ids of a log.
//
//   3=Private             1, or the element's weight. Past 100 bytes a value ends in its hash.
//   0:missing, 0:other    the same, for a missing cell and a rare value
//   0:rank                (r - 1/2) * sqrt(12), with r interpolated between the ranks at the knots
//   0:knot7               1 at that knot, falling to 0 at its neighbours
//   0:weekday0, 0:hour23  1. Monday is day 0.
//
// A value's key is XXH3(value) + column * 0x9E3779B97F4A7C15. Two of 100 million values share one
// in about one table of 3,000, and are then taken for one. Hashed, its feature is the key mod N.

namespace sparsetrain {

enum class ColumnKind { kCategory, kNumber, kDate, kList, kText, kVector };

inline constexpr Names<ColumnKind, 6> kColumnKindNames{{{"categorical", ColumnKind::kCategory},
                                                        {"numeric", ColumnKind::kNumber},
                                                        {"date", ColumnKind::kDate},
                                                        {"list", ColumnKind::kList},
                                                        {"text", ColumnKind::kText},
                                                        {"vector", ColumnKind::kVector}}};

struct TableColumn {
  std::string name;
  ColumnKind kind = ColumnKind::kCategory;
  char separator = ',';  ///< of a list

  // Of numbers and dates.
  std::vector<double> knots{};  ///< ascending
  std::vector<double> ranks{};  ///< the share of the training cells below each knot
  bool has_words = false;       ///< Some training cells were neither, and counted as categories.

  /// Most training cells had a feature of their own. Whole numbers are looked up only then.
  bool repeats = false;

  bool has_knots() const { return kind == ColumnKind::kNumber || kind == ColumnKind::kDate; }
  std::optional<double> amount_in(std::string_view cell) const {
    return kind == ColumnKind::kDate ? time_in(cell) : number_in(cell);
  }
  bool is_possible() const;
  bool operator==(const TableColumn&) const = default;
};

struct TableEncoding {
  std::vector<TableColumn> columns{};
  std::string id{};  ///< the column that predictions carry, if any
  Index width = 0;   ///< of a training file with no header, whose columns are named by number
  bool is_vw = false;
  // The columns of --group and --time, if any.
  std::string group{};
  std::string time{};

  bool operator==(const TableEncoding&) const = default;
};

/// The features of a column that stand for no one value. Its knots follow them.
enum ColumnSlot : std::uint8_t {
  kMissingSlot,
  kOtherSlot,
  kRankSlot,
  kWeekdaySlots,
  kHourSlots = kWeekdaySlots + 7,
  kKnotSlots = kHourSlots + 24
};

std::string slot_id(Index column, Index slot);

/// The slots of a time's day of the week and of its hour.
std::array<Index, 2> calendar_slots(double seconds);

/// What a value is looked up by, and hashed by. A whole number in a column of numbers has the key
/// of its 8 bytes.
std::uint64_t key_of(Index column, std::string_view value);
std::uint64_t key_of(Index column, std::int64_t whole);

/// Spells values as their ids have them. One that is very long ends in a hash of itself.
class ValueSpeller {
 public:
  // Each is valid until the next call.
  std::string_view of(std::string_view value, std::string_view space = {}) {
    return space.empty() && value.size() <= kLongest ? value : joined(value, space);
  }
  std::string_view of_word(std::string_view word);

 private:
  static constexpr std::size_t kLongest = 100;

  std::string_view joined(std::string_view value, std::string_view space);
  static char* append(char* end, std::string_view part);

  std::array<char, 2 * kLongest + 1> text_;
};

inline std::string_view category_in(std::string_view cell) {
  return cell.ends_with('0') ? plain_id(cell) : cell;
}

inline bool is_countable(double number) {
  return std::abs(number) < 0x1p53 &&
         number == static_cast<double>(static_cast<std::int64_t>(number));
}

/// Calls `visit(value, weight)` for each value in a vector, a list or a text, and returns
/// whether all could be read. The weights of a list or a text have length 1 if none repeats.
template <class Visit>
bool for_each_value(const TableColumn& column, std::string_view cell, ValueSpeller& id,
                    const Visit& visit) {
  if (column.kind == ColumnKind::kVector) {
    for (VectorEntries entries(cell); const auto entry = entries.next();) {
      if (!std::isfinite(entry->value)) return false;
      if (entry->value != 0) visit(id.of(entry->name, entry->space), entry->value);
    }
  } else {
    const bool is_text = column.kind == ColumnKind::kText;
    const auto for_each_part = [&](const auto& take) {
      for (std::string_view rest = cell, word; is_text && !(word = take_letters(rest)).empty();)
        take(word);
      for (Elements list(is_text ? "" : cell, column.separator);
           const auto element = list.next();) {
        if (!parsing::means_missing(*element)) take(*element);
      }
    };
    Index count = 0;
    for_each_part([&](std::string_view) { ++count; });
    const float weight = 1 / std::sqrt(static_cast<float>(std::max<Index>(count, 1)));
    for_each_part([&](std::string_view part) {
      visit(is_text ? id.of_word(part) : id.of(plain_id(part)), weight);
    });
  }
  return true;
}

/// Turns cells into features, for files and for the predictor alike. Allocates nothing once made.
class CellEncoder {
 public:
  enum class Outcome { kMissing, kKnown, kUnknown, kUnreadable };

  /// With no `ids`, it hashes into the features.
  CellEncoder(std::shared_ptr<const TableEncoding> table, const IdList* ids, Index features);

  const TableEncoding& table() const { return *table_; }

  /// Calls `emit(feature, value)`, perhaps twice for one feature. What training never met gives
  /// nothing, since its weights would be untrained.
  template <class Emit>
  Outcome encode(Index number, std::string_view cell, const Emit& emit) const {
    const TableColumn& column = table_->columns[number];
    const std::vector<std::int32_t>& slots = slots_[number];
    const auto put = [&](std::int32_t feature, float value) {
      if (feature >= 0 && value != 0) emit(feature, value);
    };
    if (column.kind == ColumnKind::kCategory || parsing::means_missing(cell))
      return encode_key(number, category_key(number, cell), emit);
    ValueSpeller id;
    bool is_known = false;
    bool is_empty = true;
    const auto put_value = [&](std::string_view value, float weight) {
      const std::int32_t feature = feature_of(key_of(number, value));
      is_known = is_known || feature >= 0;
      is_empty = false;
      put(feature >= 0 ? feature : slots[kOtherSlot], weight);
    };
    if (!column.has_knots()) {
      if (!for_each_value(column, cell, id, put_value)) return Outcome::kUnreadable;
    } else if (const std::optional<double> amount = column.amount_in(cell)) {
      put_amount(column, slots, *amount, put);
      if (column.repeats && is_countable(*amount))
        put(feature_of(key_of(number, static_cast<std::int64_t>(*amount))), 1);
      return Outcome::kKnown;
    } else if (column.has_words) {
      put_value(id.of(cell), 1);
    } else {
      return Outcome::kUnreadable;
    }
    return is_empty ? Outcome::kMissing : is_known ? Outcome::kKnown : Outcome::kUnknown;
  }

  // The two halves of encoding a category. Its feature is seldom in cache, so the first asks for
  // it, and a caller with many cells does other work before the second.

  /// None if the cell is missing.
  std::optional<std::uint64_t> category_key(Index number, std::string_view cell) const {
    if (parsing::means_missing(cell)) return {};
    ValueSpeller id;
    const std::uint64_t key = key_of(number, id.of(category_in(cell)));
    features_.prefetch(key);
    return key;
  }

  template <class Emit>
  Outcome encode_key(Index number, std::optional<std::uint64_t> key, const Emit& emit) const {
    const std::int32_t own = key ? feature_of(*key) : -1;
    const std::int32_t feature = own >= 0 ? own : slots_[number][key ? kOtherSlot : kMissingSlot];
    if (feature >= 0) emit(feature, 1.0F);
    return !key ? Outcome::kMissing : own >= 0 ? Outcome::kKnown : Outcome::kUnknown;
  }

  /// For Outcome::kUnreadable: such as `"x" in column age is not a number`.
  std::string complaint(Index number, std::string_view cell) const;

 private:
  std::int32_t feature_of(std::uint64_t key) const {
    return static_cast<std::int32_t>(hashed_features_ > 0
                                         ? static_cast<Index>(key % hashed_features_)
                                         : features_.find(key) - 1);
  }

  template <class Put>
  static void put_amount(const TableColumn& column, const std::vector<std::int32_t>& slots,
                         double amount, const Put& put) {
    constexpr double kToUnitVariance = 3.4641016151377544;  // the root of 12, for a uniform rank
    const std::vector<double>& knots = column.knots;
    std::size_t below = 0;
    for (std::size_t left = knots.size(); left > 1; left -= left / 2) {
      below += knots[below + left / 2] <= amount ? left / 2 : 0;
    }
    const std::size_t above = std::min(below + 1, knots.size() - 1);
    const double share =
        above == below ? 0 : std::max(0.0, (amount - knots[below]) / (knots[above] - knots[below]));
    const double rank = column.ranks[below] + share * (column.ranks[above] - column.ranks[below]);
    put(slots[kRankSlot], static_cast<float>((rank - 0.5) * kToUnitVariance));
    if (column.kind == ColumnKind::kDate) {
      for (const Index slot : calendar_slots(amount)) put(slots[slot], 1);
    }
    put(slots[kKnotSlots + below], static_cast<float>(1 - share));
    put(slots[kKnotSlots + above], static_cast<float>(share));
  }

  std::shared_ptr<const TableEncoding> table_;
  Index hashed_features_;                         ///< 0 unless it hashes
  KeyMap features_;                               ///< of the values, plus 1
  std::vector<std::vector<std::int32_t>> slots_;  ///< [columns, slots] their features, or -1
};

}  // namespace sparsetrain
