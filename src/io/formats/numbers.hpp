#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "io/formats/text_reader.hpp"

namespace sparsetrain::parsing {

/// Whether a number that no float can hold is too near zero, rather than too far from it.
bool is_tiny(std::string_view number);

/// Reads the number that starts at `begin`, and returns its end, or null if none does. One that is
/// too small gives 0, and one that is too large infinity.
template <class Real>
const char* scan_real(const char* begin, const char* end, Real& value) {
  // Most values in sparse data are 1 or another small count.
  if (begin != end && is_digit(*begin) && (begin + 1 == end || begin[1] == ' ')) {
    value = static_cast<Real>(*begin - '0');
    return begin + 1;
  }
  if (end - begin > 1 && *begin == '+' && begin[1] != '-') ++begin;
  const auto [after, fault] = std::from_chars(begin, end, value);
  if (fault == std::errc::invalid_argument) return nullptr;
  if (fault == std::errc::result_out_of_range) {
    value = is_tiny({begin, after}) ? 0 : std::numeric_limits<Real>::infinity();
  }
  return after;
}

/// The number that is all of the text, finite or not.
template <class Real>
std::optional<Real> real_from(std::string_view text) {
  Real value = 0;
  if (text.empty() || scan_real(text.begin(), text.end(), value) != text.end()) return std::nullopt;
  return value;
}

/// The whole number from 0 to 2^64 - 1 that is all of the text.
inline std::optional<std::uint64_t> whole_from(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  std::uint64_t value = 0;
  const auto [after, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc{} || after != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Exact for every 64-bit integer, and otherwise the nearest double.
std::optional<long double> label_number_from(std::string_view text);

/// "3.5" for "3,5", and nothing for text that is no number with a decimal comma.
std::optional<std::string> with_decimal_point(std::string_view text);

/// With either decimal mark. Unlike "nan" and "inf", which may be words, it has a digit.
bool is_numeral(std::string_view text);

/// A number as a spreadsheet may show it, such as "$5", "5%" or "(5)", or an error like "#DIV/0!".
bool is_dressed_number(std::string_view text);

/// Such as "NA": what programs write in place of a value.
bool means_missing(std::string_view text);

/// Says why the text is not a finite float32.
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
