#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "io/formats/text_reader.hpp"

namespace sparsetrain::parsing {

/// Exact for every 64-bit integer, and otherwise the nearest double.
std::optional<long double> label_number_from(std::string_view text);

/// "3.5" for "3,5", and nothing for text that is no number with a decimal comma.
std::optional<std::string> with_decimal_point(std::string_view text);

/// With either decimal mark. Unlike "nan" and "inf", which may be words, it has a digit.
bool is_numeral(std::string_view text);

/// With points, spaces or apostrophes between its thousands, such as "1.234,5" or "1 234".
bool has_grouped_thousands(std::string_view text);

/// With its day, month and year in any order, and any time after them.
bool looks_like_date(std::string_view text);

/// A number as a spreadsheet may show it, such as "$5", "5%" or "(5)", or an error like "#DIV/0!".
bool is_dressed_number(std::string_view text);

/// Say why the text is not a finite float32.
std::string why_not_value(std::string_view text);
[[noreturn]] void refuse_value(std::string_view file, Index line, std::string_view text);

inline float finite_value(std::string_view file, Index line, std::string_view text) {
  const std::optional<float> value = real_from<float>(text);
  if (!value || !std::isfinite(*value)) refuse_value(file, line, text);
  return *value;
}

/// Reads a table's numbers, whose decimal mark may be a comma. Only the whole file can show whether
/// "1,250" is 1.25 or 1250, so this notes the first line that has each kind of mark.
class DecimalMarks {
 public:
  /// The text with a point for a decimal comma. Valid until the next call.
  std::string_view normalized(Index line, std::string_view text);

  void merge(const DecimalMarks& other);

  /// Throws an InputError if the commas might group thousands.
  void require_certain(std::string_view file) const;

 private:
  static constexpr Index kNever = std::numeric_limits<Index>::max();

  Index point_ = kNever;
  Index comma_ = kNever;
  Index doubtful_comma_ = kNever;
  std::string scratch_;
};

}  // namespace sparsetrain::parsing
