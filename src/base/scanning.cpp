#include "base/scanning.hpp"

#include <algorithm>
#include <array>

namespace sparsetrain::parsing {

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = in_lower_case(c);
  return lower;
}

bool is_word(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, [](char c) { return in_lower_case(c); });
}

bool is_tiny(std::string_view number) {
  const std::string_view digits = number.substr(0, number.find_first_of("eE"));
  const auto point = static_cast<double>(std::min(digits.find('.'), digits.size()));
  const auto first_digit = static_cast<double>(digits.find_first_of("123456789"));
  double exponent = 0;
  for (const char c : number.substr(digits.size())) {
    if (is_digit(c)) exponent = 10 * exponent + (c - '0');
  }
  if (number.find('-', digits.size()) != std::string_view::npos) exponent = -exponent;
  return point - first_digit + exponent < 0;
}

bool is_missing_marker(std::string_view text) {
  constexpr std::array<std::string_view, 10> kMarkers = {"na",   "n/a",  "#n/a", "<na>", "nan",
                                                         "null", "none", "\\n",  "?",    "-"};
  return std::ranges::any_of(kMarkers,
                             [&](std::string_view marker) { return is_word(text, marker); });
}

}  // namespace sparsetrain::parsing
