#include "io/formats/spreadsheet.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <optional>

namespace sparsetrain {
namespace {

std::optional<double> number_in_cell(std::string_view name) {
  double number = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] =
      std::from_chars(name.data() + (name.starts_with('+') ? 1 : 0), end, number);
  return stop == end && error == std::errc() && std::isfinite(number) ? std::optional(number)
                                                                      : std::nullopt;
}

}  // namespace

bool is_formula(std::string_view name) {
  const std::size_t first = name.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos &&
         std::string_view("=+-@").find(name[first]) != std::string_view::npos &&
         name.find_first_not_of("=+-@ \t\r\n") != std::string_view::npos && !number_in_cell(name);
}

bool spreadsheet_would_change(std::string_view name) {
  if (const std::optional<double> number = number_in_cell(name)) {
    return fmt::format("{:.15g}", *number) != name;
  }
  return name.find_first_of("0123456789") != std::string_view::npos &&
         name.find_first_not_of("0123456789-/:.,% ") == std::string_view::npos;
}

std::string quoted_field(std::string_view name, bool marked) {
  std::string quoted = marked ? "\"'" : "\"";
  for (const char letter : name) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace sparsetrain
