#pragma once

#include <bitset>
#include <string>
#include <vector>

#include "encoding/table_encoding.hpp"

// Learns a column's encoding from its cells. The result depends on their order, but not on how they
// were cut into batches.

namespace sparsetrain::parsing {

inline constexpr Index kMostValues = 100'000'000;  ///< different ones in a column

/// The kind that a column's first cells suggest, unless it is `given`, with any separator.
TableColumn infer_column(std::string name, const std::vector<std::string>& cells,
                         std::optional<ColumnKind> given);

class alignas(128) ColumnProfile {
 public:
  /// It keeps about `sample_size` numbers for the knots. A model that `hashes` needs no list of
  /// values, so then only the first few are counted.
  ColumnProfile(TableColumn column, Index sample_size, bool hashes);

  /// Throws an InputError if there are too many different values.
  void add(std::string_view cell);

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
  bool has_frequent_value(Index min_count) const;

  /// With its knots. Whole numbers get features of their own only if it `may_count`.
  TableColumn fitted(Index min_count, bool may_count) const;

  /// Adds the ids of the features that these cells give, as column `number` of a model.
  void add_features(const TableColumn& column, Index number, Index min_count, IdList& ids) const;

 private:
  void count(std::string_view id);
  void add_amount(double amount);
  void add_word(std::string_view cell);
  Index count_of_frequent(Index min_count) const;
  void place_knots(TableColumn& column) const;

  TableColumn column_;
  bool hashes_;
  Index cells_ = 0;
  Index missing_ = 0;

  IdList values_;  ///< as ids of column 0
  std::vector<Index> counts_;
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
  Index sample_size_;
  std::uint64_t bound_ = UINT64_MAX;
};

}  // namespace sparsetrain::parsing
