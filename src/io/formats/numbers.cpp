#include "io/formats/numbers.hpp"

#include <algorithm>
#include <array>

namespace sparsetrain::parsing {
namespace {

/// With 9 for each digit, and a for each letter.
std::string shape_of(std::string_view text) {
  std::string shape = in_lower_case(text);
  for (char& c : shape) c = is_digit(c) ? '9' : c >= 'a' && c <= 'z' ? 'a' : c;
  return shape;
}

}  // namespace

std::optional<long double> label_number_from(std::string_view text) {
  const bool negative = text.starts_with('-') && !text.starts_with("-+");
  if (const std::optional<std::uint64_t> whole = whole_from(text.substr(negative ? 1 : 0))) {
    return negative ? 0 - static_cast<long double>(*whole) : *whole;
  }
  return real_from<double>(text);
}

std::optional<std::string> with_decimal_point(std::string_view text) {
  const std::size_t comma = text.find(',');
  if (comma == std::string_view::npos || comma == 0 || comma + 1 == text.size()) return {};
  std::string number(text);
  number[comma] = '.';
  if (!real_from<double>(number)) return {};
  return number;
}

bool is_numeral(std::string_view text) {
  return std::ranges::any_of(text, is_digit) &&
         (real_from<double>(text) || with_decimal_point(text));
}

bool has_grouped_thousands(std::string_view text) {
  const std::string shape = shape_of(text.substr(text.starts_with('-') ? 1 : 0));
  const std::size_t first = shape.find_first_not_of('9');
  if (first < 1 || first > 3 || real_from<double>(text)) return false;
  std::string_view rest = std::string_view(shape).substr(first);
  const std::string_view group = rest.substr(0, std::min(rest.find('9'), rest.size()) + 3);
  if (group != ".999" && group != " 999" && group != "'999" &&
      group !=
          "\xC2\xA0"
          "999" &&
      group !=
          "\xE2\x80\xAF"
          "999")
    return false;
  while (rest.starts_with(group)) rest.remove_prefix(group.size());
  return rest.empty() ||
         (rest.size() > 1 && (rest[0] == ',' || rest[0] == '.') && rest[0] != group[0] &&
          rest.find_first_not_of('9', 1) == std::string_view::npos);
}

bool looks_like_date(std::string_view text) {
  constexpr std::array<std::string_view, 11> kShapes{
      "9999-99-99", "99-99-9999",  "9-99-9999",  "99-9-9999",    "9-9-9999",   "99-aaa-9999",
      "9-aaa-9999", "99 aaa 9999", "9 aaa 9999", "aaa 99, 9999", "aaa 9, 9999"};
  std::string shape = shape_of(text.substr(0, 16));
  std::ranges::replace_if(shape, [](char c) { return c == '/' || c == '.'; }, '-');
  return std::ranges::any_of(kShapes, [&](std::string_view date) {
    return shape.starts_with(date) && shape.find_first_of("9-", date.size()) != date.size();
  });
}

bool is_dressed_number(std::string_view text) {
  if (text.starts_with('#') && text.ends_with('!')) return true;
  const std::size_t size = text.size();
  for (const std::string_view sign :
       {"(", ")", "%", "$", "\xC2\xA3", "\xE2\x82\xAC", "\xE2\x88\x92"}) {
    if (text.starts_with(sign)) text.remove_prefix(sign.size());
    if (text.ends_with(sign)) text.remove_suffix(sign.size());
  }
  return text.size() < size && is_numeral(trimmed(text));
}

std::string why_not_value(std::string_view text) {
  if (text.empty()) return "a value is missing. Fill it in, or remove the entry.";
  if (real_from<float>(text)) {
    return fmt::format("the value {} is {}. Replace it, or remove the entry.", shown(text),
                       std::ranges::any_of(text, is_digit)
                           ? "too large for float32"
                           : "NaN or infinite, which cannot be trained on");
  }
  if (with_decimal_point(text)) {
    return fmt::format("the value {} has a comma. Write decimals with a point, as in 1234.5.",
                       shown(text));
  }
  return fmt::format(
      "the value {} is not a number. Write it plainly, as in 1234.5, or remove the entry.",
      shown(text));
}

void refuse_value(std::string_view file, Index line, std::string_view text) {
  refuse_line(file, line, "{}", why_not_value(text));
}

std::string_view DecimalMarks::normalized(Index line, std::string_view text) {
  const auto mark = std::ranges::find_if(text, [](char c) { return c == '.' || c == ','; });
  if (mark == text.end()) return text;
  if (*mark == '.') {
    point_ = std::min(point_, line);
    return text;
  }
  std::optional<std::string> number = with_decimal_point(text);
  if (!number) return text;
  const std::string_view whole(text.begin() + (is_digit(text[0]) ? 0 : 1), mark);
  const std::string_view fraction(mark + 1, text.end());
  const bool may_group = !whole.empty() && whole.size() <= 3 && whole[0] != '0' &&
                         fraction.size() == 3 && std::ranges::all_of(fraction, is_digit);
  Index& first = may_group ? doubtful_comma_ : comma_;
  first = std::min(first, line);
  scratch_ = std::move(*number);
  return scratch_;
}

void DecimalMarks::merge(const DecimalMarks& other) {
  point_ = std::min(point_, other.point_);
  comma_ = std::min(comma_, other.comma_);
  doubtful_comma_ = std::min(doubtful_comma_, other.doubtful_comma_);
}

void DecimalMarks::require_certain(std::string_view file) const {
  const Index any_comma = std::min(comma_, doubtful_comma_);
  if (any_comma == kNever) return;
  if (point_ != kNever) {
    refuse_line(file, any_comma,
                "a number has a comma, but one on line {} has a point. Write decimals with a "
                "point, and do not group thousands.",
                point_);
  }
  if (comma_ == kNever) {
    refuse_line(file, any_comma,
                "the comma in a number could mark decimals or group thousands. Write decimals with "
                "a point, and do not group thousands.");
  }
}

}  // namespace sparsetrain::parsing
