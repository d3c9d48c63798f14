#pragma once

#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

// Words and numbers in text, for the readers of files and for the predictor.

namespace sparsetrain::parsing {

inline bool is_space(char c) { return c == ' ' || c == '\t'; }
inline bool is_line_end(char c) { return c == '\n' || c == '\r'; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

inline char in_lower_case(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}
std::string in_lower_case(std::string_view text);

/// Whether the text is `lower` in any case. Allocates nothing.
bool is_word(std::string_view text, std::string_view lower);

/// Removes the first line from `text`, and returns it without its LF, CRLF or CR.
inline std::string_view take_line(std::string_view& text) {
  std::size_t size = 0;
  while (size < text.size() && !is_line_end(text[size])) ++size;
  const std::string_view line = text.substr(0, size);
  text.remove_prefix(size);
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

/// Removes the first word from a line, and returns it. It is empty if there is none.
inline std::string_view take_word(std::string_view& line) {
  while (!line.empty() && is_space(line.front())) line.remove_prefix(1);
  std::size_t size = 0;
  while (size < line.size() && !is_space(line[size])) ++size;
  const std::string_view word = line.substr(0, size);
  line.remove_prefix(size);
  return word;
}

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

/// Such as "NA": what programs write in place of a value.
bool is_missing_marker(std::string_view text);

inline bool means_missing(std::string_view text) {
  return text.empty() || (text.size() <= 4 && !is_digit(text.back()) && is_missing_marker(text));
}

}  // namespace sparsetrain::parsing
