#pragma once

#include <string>
#include <string_view>
#include <vector>

// The parts of a page. Parameters named `html` are taken as they are, and all other text is
// escaped.

namespace sparsetrain {

inline constexpr std::string_view kReportStart = "<!DOCTYPE html>\n<!-- sparsetrain report -->\n";

namespace html {

/// Safe inside an element or a quoted attribute, whatever its bytes.
std::string escaped(std::string_view text);

std::string page(std::string_view title, std::string_view html);

/// Empty if `html` is.
std::string section(std::string_view id, std::string_view heading, std::string_view caption,
                    std::string_view html);

std::string list(const std::vector<std::string>& items);

/// The first of `rows` is the header. Empty if there is no other.
std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view style = "");

}  // namespace html
}  // namespace sparsetrain
