#pragma once

#include <string>
#include <string_view>

namespace sparsetrain {

/// Text that a terminal may show. Names come from users' files, so messages and predictions can
/// hold any bytes: this writes control characters but newlines, and bytes that are not UTF-8, as
/// \xNN.
std::string printable(std::string_view text);

/// The word as a POSIX shell takes it: in quotes, unless it is plain.
std::string shell_word(std::string_view word);

/// A score with four significant digits or five, such as 0.0001234, 0.8765, 1.2345 or 49714.
std::string significant(double number);

}  // namespace sparsetrain
