#include "io/tables/column_profile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "io/formats/numbers.hpp"
#include "kernels/math/random_keys.hpp"
#include "kernels/math/range.hpp"

namespace sparsetrain::parsing {
namespace {

std::optional<double> number_with_any_mark(std::string_view cell) {
  const std::optional<double> number = number_in(cell);
  if (number) return number;
  const std::optional<std::string> with_point = with_decimal_point(cell);
  return with_point ? number_in(*with_point) : std::nullopt;
}

/// Digits that are no amount: a postcode's leading zero, or more than a double holds.
bool is_code(std::string_view cell) {
  constexpr std::size_t kLongestAmount = 16;
  return std::ranges::all_of(cell, is_digit) &&
         ((cell.size() > 1 && cell[0] == '0') || cell.size() > kLongestAmount);
}

/// Only a Parquet file could tell 1.0 from 1, so whole numbers alone make a list of ids.
bool is_list_of_reals(const std::vector<std::string_view>& cells) {
  bool has_fraction = false;
  for (const std::string_view cell : cells) {
    for (VectorEntries entries(cell); const auto entry = entries.next();) {
      if (!std::isfinite(entry->value)) return false;
      has_fraction = has_fraction || entry->value != std::floor(entry->value);
    }
  }
  return has_fraction;
}

/// What the cells that are not missing have in common.
class Evidence {
 public:
  explicit Evidence(const std::vector<std::string>& cells) {
    std::ranges::remove_copy_if(cells, std::back_inserter(cells_), means_missing);
  }

  template <class Test>
  double share(const Test& test) const {
    return static_cast<double>(std::ranges::count_if(cells_, test)) /
           static_cast<double>(std::max<std::size_t>(cells_.size(), 1));
  }

  double share_with(char c) const {
    return share([c](std::string_view cell) {
      return !is_marked_list(cell) && cell.find(c) != std::string_view::npos;
    });
  }

  /// A bar is seldom anything else, and a comma often is.
  char separator() const {
    for (const char c : {'|', ';', ',', ' '}) {
      if (share_with(c) > 0 && (c != ';' || share_with(c) >= share_with(','))) return c;
    }
    return ',';
  }

  ColumnKind kind() const {
    constexpr double kNearlyAll = 0.9;
    constexpr double kSome = 0.1;
    if (cells_.empty()) return ColumnKind::kNumber;
    if (share(is_marked_list) == 1)
      return is_list_of_reals(cells_) ? ColumnKind::kVector : ColumnKind::kList;
    if (share([](std::string_view cell) { return time_in(cell).has_value(); }) >= kNearlyAll)
      return ColumnKind::kDate;
    if (share([](std::string_view cell) { return number_with_any_mark(cell).has_value(); }) >=
        kNearlyAll) {
      const auto is_list = [](std::string_view cell) {
        return cell.find_first_not_of("0123456789,| ") == std::string_view::npos &&
               !number_with_any_mark(cell);
      };
      return share(is_list) > 0   ? ColumnKind::kList
             : share(is_code) > 0 ? ColumnKind::kCategory
                                  : ColumnKind::kNumber;
    }
    const char mark = separator();
    const bool is_parted = mark != ' ' && share_with(mark) >= kSome;
    const auto [words, parts] = count_words_and_parts(mark);
    if (is_parted && (mark == '|' || words < 3 * parts)) return ColumnKind::kList;
    return share_with(' ') >= 0.5 && words >= 3 * std::ssize(cells_) &&
                   2 * std::set(cells_.begin(), cells_.end()).size() > cells_.size()
               ? ColumnKind::kText
               : ColumnKind::kCategory;
  }

 private:
  std::pair<Index, Index> count_words_and_parts(char mark) const {
    Index words = 0;
    Index parts = 0;
    for (std::string_view cell : cells_) {
      parts += 1 + std::ranges::count(cell, mark);
      while (!take_letters(cell).empty()) ++words;
    }
    return {words, parts};
  }

  std::vector<std::string_view> cells_;
};

}  // namespace

TableColumn infer_column(std::string name, const std::vector<std::string>& cells,
                         std::optional<ColumnKind> given) {
  const Evidence evidence(cells);
  const ColumnKind seen = evidence.kind();
  TableColumn column{std::move(name), given.value_or(seen)};
  // --numeric keeps dates and vectors as they are, since they are numbers too.
  if (given == ColumnKind::kNumber &&
      (seen == ColumnKind::kDate || evidence.share(is_marked_list) == 1)) {
    column.kind = seen == ColumnKind::kDate ? seen : ColumnKind::kVector;
  }
  if (column.kind == ColumnKind::kList) column.separator = evidence.separator();
  return column;
}

void ColumnProfile::add(std::span<const std::string_view> cells) {
  if (column_.kind == ColumnKind::kCategory) return add_categories(cells);
  ValueSpeller speller;
  for (const std::string_view cell : cells) {
    ++cells_;
    if (means_missing(cell)) {
      ++missing_;
    } else if (const int small = small_count_in(cell);
               small < kSmallCounts && column_.kind == ColumnKind::kNumber) {
      add_amount(small);
    } else if (!column_.has_knots()) {
      for_each_value(column_, cell, speller,
                     [this](std::string_view value, float) { count_text(value); });
    } else if (const std::optional<double> amount =
                   column_.kind == ColumnKind::kDate ? time_in(cell) : number_with_any_mark(cell)) {
      add_amount(*amount);
    } else {
      add_word(cell);
    }
  }
}

// Ids are the bulk of click data, and their counts seldom lie in cache, so each is asked for early.
void ColumnProfile::add_categories(std::span<const std::string_view> cells) {
  constexpr std::size_t kAtOnce = 32;
  ValueSpeller speller;
  std::array<std::pair<std::uint64_t, std::string_view>, kAtOnce> waiting;
  cells_ += std::ssize(cells);
  while (!cells.empty()) {
    std::size_t filled = 0;
    for (; filled < kAtOnce && !cells.empty(); cells = cells.subspan(1)) {
      if (means_missing(cells[0])) {
        ++missing_;
        continue;
      }
      const std::string_view value = category_in(cells[0]);
      waiting[filled] = {key_of(0, speller.of(value)), value};
      counts_.prefetch(waiting[filled++].first);
    }
    for (const auto& [key, value] : std::span(waiting).first(filled)) {
      if (count(key)) keep(key, speller.of(value));
    }
  }
}

// A column in which no value has repeated for so long is an id, and would fill memory.
inline bool ColumnProfile::count(std::uint64_t key) {
  constexpr Index kFewestInRowId = Index{1} << 20;
  constexpr Index kEnoughToJudge = Index{1} << 16;
  ++counted_;
  if (!takes_new_values_ && counts_.find(key) == 0) return false;
  const bool is_kept = counts_.add(key, 1) == limits_.least_count;
  if (counts_.size() >= kEnoughToJudge) {
    if (counts_.size() > kMostValues) refuse("the limit is {}.", fmt::group_digits(kMostValues));
    const bool may_be_id =
        column_.kind == ColumnKind::kCategory || column_.kind == ColumnKind::kNumber;
    if (limits_.hashes || (may_be_id && counts_.size() >= std::max(counted_, kFewestInRowId)))
      takes_new_values_ = false;
  }
  return is_kept;
}

void ColumnProfile::count_text(std::string_view value) {
  if (const std::uint64_t key = key_of(0, value); count(key)) keep(key, value);
}

void ColumnProfile::keep(std::uint64_t key, std::string_view value) {
  if (kept_text_.size() + value.size() > kept_text_.capacity() &&
      !can_have_memory(4 * static_cast<double>(kept_text_.size()))) {
    refuse("{} of them fill memory.", fmt::group_digits(kept_.size()));
  }
  kept_.emplace_back(key, (kept_text_ += value).size());
}

void ColumnProfile::add_amount(double amount) {
  least_ = std::min(least_, amount);
  greatest_ = std::max(greatest_, amount);
  if (column_.kind == ColumnKind::kDate) {
    for (const Index slot : calendar_slots(amount)) calendar_.set(slot);
  }
  all_whole_ = all_whole_ && column_.kind == ColumnKind::kNumber && is_countable(amount);
  if (all_whole_) {
    const auto whole = static_cast<std::int64_t>(amount);
    if (const std::uint64_t key = key_of(0, whole); count(key)) keep(key, std::to_string(whole));
  }

  const std::uint64_t key = subkey(0, amounts_++);
  if (key > bound_) return;
  sample_.emplace_back(amount, key);
  if (std::ssize(sample_) < 2 * limits_.sample_size) return;
  bound_ /= 2;
  std::erase_if(sample_, [this](const auto& kept) { return kept.second > bound_; });
}

void ColumnProfile::add_word(std::string_view cell) {
  if (words_++ == 0) {
    first_word_ = cell;
    first_word_row_ = cells_ - 1;
  }
  count_text(ValueSpeller().of(cell));
}

bool ColumnProfile::is_constant() const {
  if (missing_ > 0) return is_empty();
  if (column_.has_knots()) return least_ == greatest_ && words_ == 0;
  return column_.kind != ColumnKind::kVector && counts_.size() <= 1 &&
         (counted_ == cells_ || counted_ == 0);
}

bool ColumnProfile::all_differ() const {
  return cells_ > 1 && missing_ == 0 && !has_frequent_value(2) &&
         (column_.kind == ColumnKind::kCategory ||
          (column_.kind == ColumnKind::kNumber && all_whole_));
}

bool ColumnProfile::counts_rows() const {
  constexpr Index kFewestRows = 8;
  return cells_ >= kFewestRows && all_differ() &&
         greatest_ - least_ + 1 == static_cast<double>(cells_);
}

bool ColumnProfile::looks_like_amounts() const {
  const double filled = static_cast<double>(counts_.size()) / (greatest_ - least_ + 1);
  return column_.kind == ColumnKind::kNumber && filled > 0.02 && filled < 0.8;
}

bool ColumnProfile::has_frequent_value(Index min_count) const {
  return count_of_frequent(min_count) > 0;
}

Index ColumnProfile::count_of_frequent(Index min_count) const {
  Index sum = 0;
  for (const KeyMap::Slot& slot : counts_.slots())
    sum += slot.number >= min_count ? slot.number : 0;
  return sum;
}

// A value that fills much of the column, as 0 often does, takes no more than one knot's share, so
// that the others are spread over the rest.
void ColumnProfile::place_knots(TableColumn& column) const {
  constexpr double kMostKnots = 48;
  std::vector<double> amounts{least_, greatest_};
  for (const auto& kept : sample_) amounts.push_back(kept.first);
  std::ranges::sort(amounts);
  const auto size = static_cast<double>(amounts.size());
  const double knots = std::clamp(std::floor(std::sqrt(size)), 2.0, kMostKnots);
  std::vector<Range> runs;
  for (Index i = 0; i < std::ssize(amounts); ++i) {
    if (i == 0 || amounts[i] != amounts[i - 1]) runs.push_back({i, i});
    ++runs.back().end;
  }
  const auto weight_of = [&](Range run) {
    return std::min(static_cast<double>(run.size()), size / knots);
  };
  double step = 0;
  for (const Range run : runs) step += weight_of(run) / (knots - 1);
  // Values that are hardly more than the knots get one each, and then need no other features.
  const bool has_many_values = static_cast<double>(runs.size()) > 1.5 * knots;
  double since_knot = step;
  for (const Range run : runs) {
    since_knot += weight_of(run);
    if (since_knot < step && has_many_values && run.end < std::ssize(amounts)) continue;
    since_knot = std::fmod(since_knot, step);
    column.knots.push_back(amounts[run.begin]);
    column.ranks.push_back(std::round(1e6 * static_cast<double>(run.begin + run.end) / 2 / size) /
                           1e6);
  }
}

TableColumn ColumnProfile::fitted(Index min_count, bool may_count) const {
  TableColumn column = column_;
  column.repeats = 2 * count_of_frequent(min_count) > counted_;
  if (!column.has_knots()) return column;
  place_knots(column);
  column.has_words = words_ > 0;
  column.repeats =
      column.repeats && may_count && all_whole_ && counts_.size() > std::ssize(column.knots);
  return column;
}

void ColumnProfile::add_features(const TableColumn& column, Index number, Index min_count,
                                 IdList& ids) const {
  std::vector<std::string_view> frequent;
  Index rare = column.has_knots() ? words_ : counted_;
  std::size_t begin = 0;
  for (const auto& [key, end] : kept_) {
    const std::string_view value(kept_text_.data() + std::exchange(begin, end),
                                 kept_text_.data() + end);
    const bool is_amount = column.has_knots() && column.amount_in(value);
    const Index count = counts_.find(key);
    if (count < min_count || (is_amount && !column.repeats)) continue;
    frequent.push_back(value);
    rare -= is_amount ? 0 : count;
  }
  std::bitset<kKnotSlots> used = calendar_;
  used[kMissingSlot] = missing_ > 0 && column.kind != ColumnKind::kVector;
  used[kOtherSlot] = rare > 0;
  used[kRankSlot] = column.has_knots();
  for (Index slot = 0; slot < kKnotSlots + std::ssize(column.knots); ++slot) {
    if (slot >= kKnotSlots || used[slot]) ids.add(slot_id(number, slot));
  }
  std::string id = fmt::format("{}=", number);
  const std::size_t start = id.size();
  for (const std::string_view value : frequent)
    ids.add(id.replace(start, std::string::npos, value));
}

}  // namespace sparsetrain::parsing
