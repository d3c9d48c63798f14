#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/scanning.hpp"

// What the text of a table's cell can stand for. Cells of Parquet files, data frames and the
// predictor's rows are spelt as text too, so that one table gives one model from any source.
// Nothing here allocates, and models depend on all of it staying as it is.

namespace sparsetrain {

/// Comes before each element of a list that had a type of its own.
inline constexpr char kElementMark = '\x1F';

/// Room for any number's spelling.
using NumberText = std::array<char, 32>;

/// With its shortest digits, a whole one with no point, and NaN as nothing.
std::string_view spelling_of(double number, NumberText& room);
std::string_view spelling_of(float number, NumberText& room);
std::string_view spelling_of(std::int64_t number, NumberText& room);

/// Also of True, 5%, $5 and 1,234.5. Fractions are rounded to float32, where a number that was
/// stored in any precision agrees with its text.
std::optional<double> number_in(std::string_view cell);

/// Whole seconds since 1970, of an ISO 8601 date with any time and zone.
std::optional<double> time_in(std::string_view cell);

/// Whether the cell shows by itself that it is a list, as "['a', 'b']" does.
inline bool is_marked_list(std::string_view cell) {
  return cell.starts_with(kElementMark) || (cell.starts_with('[') && cell.ends_with(']'));
}

/// The elements of a list, empty ones included. The separator serves where the cell is not marked.
class Elements {
 public:
  Elements(std::string_view cell, char separator);
  std::optional<std::string_view> next();

 private:
  std::string_view rest_;
  char separator_;
  bool is_bracketed_ = false;
};

/// Removes the first run of letters and digits from the text, and returns it. Empty if none is
/// left.
std::string_view take_letters(std::string_view& text);

/// The entries of a vector: a list of numbers, or Vowpal Wabbit's "|space:scale name:value name".
class VectorEntries {
 public:
  struct Entry {
    std::string_view space;
    std::string_view name;
    float value;  ///< not finite if the text gives no such number
  };

  explicit VectorEntries(std::string_view cell);
  std::optional<Entry> next();

 private:
  std::string_view rest_;
  std::optional<Elements> elements_;
  std::int64_t position_ = 0;
  NumberText digits_{};
  std::string_view space_;
  float scale_ = 1;
};

}  // namespace sparsetrain
