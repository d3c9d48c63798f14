#pragma once

#include <string>
#include <string_view>

#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// The bytes of the first character of text that is not empty, or 0 if they are not UTF-8.
Index utf8_length(std::string_view text);

bool is_utf8(std::string_view text);

/// Such as "1,234 rows" or "1 row".
std::string with_count(Index count, std::string_view noun);

/// A user's name for something, for a message: cut short, and in quotes unless it is plain.
std::string shown_name(std::string_view name);

}  // namespace sparsetrain
