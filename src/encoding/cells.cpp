#include "encoding/cells.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <tuple>

namespace sparsetrain {
namespace {

using parsing::is_digit;

template <class Number>
std::string_view shortest_digits(Number number, NumberText& room) {
  return {room.data(), std::to_chars(room.data(), room.data() + room.size(), number).ptr};
}

template <class Real>
std::string_view spelling_of_real(Real number, NumberText& room) {
  if (std::isnan(number)) return "";
  return std::abs(number) < 0x1p63 && number == std::floor(number)
             ? shortest_digits(static_cast<std::int64_t>(number), room)
             : shortest_digits(number, room);
}

bool take_sign(std::string_view& text, std::string_view sign) {
  if (text.starts_with(sign)) {
    text = parsing::trimmed(text.substr(sign.size()));
  } else if (text.ends_with(sign)) {
    text = parsing::trimmed(text.substr(0, text.size() - sign.size()));
  } else {
    return false;
  }
  return true;
}

/// As a spreadsheet shows it. A lone comma groups thousands only where it cannot mark decimals.
std::optional<double> formatted_number(std::string_view text) {
  NumberText plain{};
  if (text.size() > plain.size()) return {};
  double scale = text.starts_with('-') ? -1 : 1;
  text.remove_prefix(scale < 0 ? 1 : 0);
  if (take_sign(text, "%")) scale /= 100;
  const bool is_english = take_sign(text, "$") || take_sign(text, "\xC2\xA3");
  take_sign(text, "\xE2\x82\xAC");
  const std::size_t point = std::min(text.find('.'), text.size());
  const std::size_t commas = std::ranges::count(text, ',');
  if (commas == 1 && point == text.size() && !is_english) return {};
  std::size_t size = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_between_groups = commas > 0 && i < point && (point - i) % 4 == 0;
    if (is_between_groups != (text[i] == ',') || (is_between_groups && i == 0)) return {};
    if (!is_between_groups) plain[size++] = text[i];
  }
  const std::optional<double> number = parsing::real_from<double>({plain.data(), size});
  return number ? std::optional(*number * scale) : std::nullopt;
}

/// Removes one of the `marks` and so many digits, and returns their number. -1 if they are not
/// there.
int take_digits(std::string_view& text, std::string_view marks, std::size_t count) {
  const std::size_t start = marks.empty() ? 0 : 1;
  if (text.size() < start + count || (start > 0 && marks.find(text[0]) == std::string_view::npos))
    return -1;
  int number = 0;
  for (const char c : text.substr(start, count)) {
    if (!is_digit(c)) return -1;
    number = 10 * number + (c - '0');
  }
  text.remove_prefix(start + count);
  return number;
}

bool is_letter(char c) {
  return is_digit(c) || c == '_' || static_cast<unsigned char>(c) >= 0x80 ||
         (parsing::in_lower_case(c) >= 'a' && parsing::in_lower_case(c) <= 'z');
}

/// Parts "name:value", where the value is otherwise 1.
std::pair<std::string_view, float> name_and_value(std::string_view word) {
  const std::size_t colon = word.find(':');
  if (colon == std::string_view::npos) return {word, 1};
  return {word.substr(0, colon), parsing::real_from<float>(word.substr(colon + 1)).value_or(NAN)};
}

}  // namespace

std::string_view spelling_of(double number, NumberText& room) {
  return spelling_of_real(number, room);
}
std::string_view spelling_of(float number, NumberText& room) {
  return spelling_of_real(number, room);
}
std::string_view spelling_of(std::int64_t number, NumberText& room) {
  return shortest_digits(number, room);
}

std::optional<double> number_in(std::string_view cell) {
  std::int64_t count = 0;
  std::size_t digits = 0;
  for (; digits < std::min<std::size_t>(cell.size(), 15) && is_digit(cell[digits]); ++digits)
    count = 10 * count + (cell[digits] - '0');
  if (digits == cell.size() && digits > 0) return static_cast<double>(count);

  if (parsing::is_word(cell, "true")) return 1;
  if (parsing::is_word(cell, "false")) return 0;
  std::optional<double> number = parsing::real_from<double>(cell);
  if (!number) number = formatted_number(cell);
  if (!number || std::isnan(*number)) return {};
  constexpr double kLargest = std::numeric_limits<float>::max();
  // Adding 0 turns -0 into 0.
  return 0.0 + (std::abs(*number) < 0x1p24 ? static_cast<float>(*number)
                                           : std::round(std::clamp(*number, -kLargest, kLargest)));
}

std::optional<double> time_in(std::string_view cell) {
  const int year = take_digits(cell, "", 4);
  const int month = take_digits(cell, "-/", 2);
  const int day = take_digits(cell, "-/", 2);
  if (std::min({year, month, day}) < 0) return {};
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (!date.ok()) return {};
  double seconds =
      86400.0 * static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
  if (cell.empty()) return seconds;

  const int hour = take_digits(cell, "T ", 2);
  const int minute = take_digits(cell, ":", 2);
  if (std::min(hour, minute) < 0) return {};
  seconds += 3600 * hour + 60 * minute + std::max(take_digits(cell, ":", 2), 0);
  if (cell.starts_with('.'))
    cell.remove_prefix(std::min(cell.find_first_not_of("0123456789", 1), cell.size()));
  cell = parsing::trimmed(cell);
  if (cell.empty() || cell == "Z" || cell == "UTC") return seconds;
  const int sign = cell[0] == '-' ? -1 : 1;
  const int zone_hours = take_digits(cell, "+-", 2);
  const int zone_minutes = cell.empty() ? 0 : take_digits(cell, cell[0] == ':' ? ":" : "", 2);
  if (std::min(zone_hours, zone_minutes) < 0 || !cell.empty()) return {};
  return seconds - sign * (3600 * zone_hours + 60 * zone_minutes);
}

Elements::Elements(std::string_view cell, char separator) : rest_(cell), separator_(separator) {
  if (!is_marked_list(cell)) return;
  rest_.remove_prefix(1);
  is_bracketed_ = cell[0] == '[';
  if (is_bracketed_) rest_.remove_suffix(1);
  // NumPy prints its arrays without commas.
  separator_ = !is_bracketed_ ? kElementMark : cell.find(',') == std::string_view::npos ? ' ' : ',';
}

std::optional<std::string_view> Elements::next() {
  const std::string_view padding = is_bracketed_ ? " \t\r\n," : " \t";
  rest_.remove_prefix(std::min(rest_.find_first_not_of(padding), rest_.size()));
  if (rest_.empty()) return {};
  const bool is_quoted = is_bracketed_ && (rest_[0] == '\'' || rest_[0] == '"');
  const char closing = is_quoted ? rest_[0] : separator_;
  rest_.remove_prefix(is_quoted ? 1 : 0);
  const auto ends = [&](char c) {
    return c == closing || (closing == ' ' && (c == '\t' || parsing::is_line_end(c)));
  };
  const std::string_view element(rest_.begin(), std::ranges::find_if(rest_, ends));
  rest_.remove_prefix(std::min(element.size() + 1, rest_.size()));
  return parsing::trimmed(element);
}

std::string_view take_letters(std::string_view& text) {
  const auto* const start = std::ranges::find_if(text, is_letter);
  const auto* const end = std::find_if_not(start, text.end(), is_letter);
  text = {end, text.end()};
  return {start, end};
}

VectorEntries::VectorEntries(std::string_view cell) : rest_(cell) {
  if (is_marked_list(cell)) elements_.emplace(cell, ',');
}

std::optional<VectorEntries::Entry> VectorEntries::next() {
  if (elements_) {
    const std::optional<std::string_view> element = elements_->next();
    if (!element) return {};
    const float value =
        parsing::means_missing(*element) ? 0 : parsing::real_from<float>(*element).value_or(NAN);
    return Entry{"", spelling_of(position_++, digits_), value};
  }
  while (!(rest_ = parsing::trimmed(rest_)).empty()) {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t|", 1));
    rest_.remove_prefix(word.size());
    if (word[0] == '|') {
      std::tie(space_, scale_) = name_and_value(word.substr(1));
    } else {
      const auto [name, value] = name_and_value(word);
      return Entry{space_, name, scale_ * value};
    }
  }
  return {};
}

}  // namespace sparsetrain
