#pragma once

#include <bitset>
#include <string>
#include <vector>

#include "encoding/table_encoding.hpp"

// Learns a column's encoding from its cells. The result depends on their order, but not on how they
// were cut into batches.

namespace sparsetrain::parsing {

inline constexpr Index kMostValues = 100'000'000;  ///< different ones in a column

inline constexpr int kSmallCounts = 1000;

/// The number in a cell of one to three digits, as most counts are, found with no branch on their
/// number. For any other cell that is not empty, kSmallCounts.
inline int small_count_in(std::string_view cell) {
  const std::size_t size = cell.size();
  const auto digit = [&](std::size_t from_end) {
    return static_cast<unsigned>(cell[size - std::min(from_end, size)] - '0') *
           (from_end <= size ? 1 : 0);
  };
  const std::array digits{digit(3), digit(2), digit(1)};
  return size > 3 || std::ranges::max(digits) > 9
             ? kSmallCounts
             : static_cast<int>(100 * digits[0] + 10 * digits[1] + digits[2]);
}

/// The kind that a column's first cells suggest, unless it is `given`, with any separator.
TableColumn infer_column(std::string name, const std::vector<std::string>& cells,
                         std::optional<ColumnKind> given);

class alignas(128) ColumnProfile {
 public:
  struct Limits {
    Index sample_size;  ///< about how many numbers it keeps for the knots
    Index least_count;  ///< below which no value will be asked for, and so no text is kept
    bool hashes;        ///< The model needs no list of values, so only the first few are counted.
  };

  ColumnProfile(TableColumn column, const Limits& limits)
      : column_(std::move(column)), limits_(limits) {}

  /// Throws an InputError if there are too many different values.
  void add(std::span<const std::string_view> cells);

  const TableColumn& column() const { return column_; }

  /// The cells of a column of numbers or dates that are neither.
  Index words() const { return words_; }
  const std::string& first_word() const { return first_word_; }
  Index first_word_row() const { return first_word_row_; }
  bool has_amounts() const { return amounts_ > 0; }
  bool is_mostly_amounts() const { return amounts_ >= 9 * words_; }

  bool is_empty() const { return missing_ == cells_; }
  bool is_constant() const;
  bool all_differ() const;
  bool counts_rows() const;  ///< Its whole numbers fill a range, once each.

  /// Ids are numbered closely, or scattered widely. Amounts thin out, and fill part of their range.
  bool looks_like_amounts() const;
  bool has_frequent_value(Index min_count) const;

  /// With its knots. Whole numbers get features of their own only if it `may_count`.
  TableColumn fitted(Index min_count, bool may_count) const;

  /// Adds the ids of the features that these cells give, as column `number` of a model.
  void add_features(const TableColumn& column, Index number, Index min_count, IdList& ids) const;

 private:
  /// Returns whether the value has just become frequent enough to keep.
  bool count(std::uint64_t key);
  void count_text(std::string_view value);
  void keep(std::uint64_t key, std::string_view value);
  void add_categories(std::span<const std::string_view> cells);
  void add_amount(double amount);
  void add_word(std::string_view cell);
  Index count_of_frequent(Index min_count) const;
  void place_knots(TableColumn& column) const;

  TableColumn column_;
  Limits limits_;
  Index cells_ = 0;
  Index missing_ = 0;

  KeyMap counts_;  ///< by their keys in column 0
  std::string kept_text_;
  std::vector<std::pair<std::uint64_t, std::size_t>>
      kept_;  ///< each one's key, and the end of its text
  Index counted_ = 0;
  bool takes_new_values_ = true;

  Index amounts_ = 0;
  bool all_whole_ = true;
  double least_ = HUGE_VAL;
  double greatest_ = -HUGE_VAL;
  std::bitset<kKnotSlots> calendar_;
  Index words_ = 0;
  std::string first_word_;
  Index first_word_row_ = 0;

  // The amounts whose random key is within the bound.
  std::vector<std::pair<double, std::uint64_t>> sample_;
  std::uint64_t bound_ = UINT64_MAX;
};

}  // namespace sparsetrain::parsing
