#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "sparsetrain/errors.hpp"

namespace sparsetrain {

/// Throws an InputError.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

/// Throws an InputError whose message starts with the name of the file at fault.
template <class... Args>
[[noreturn]] void refuse_file(std::string_view file, fmt::format_string<Args...> message,
                              Args&&... args) {
  refuse("{}: {}", file, fmt::format(message, std::forward<Args>(args)...));
}

/// Throws an InputError unless a flag's value is in [0, 1).
template <class Real>
void require_share(std::string_view flag, Real value) {
  if (!(value >= 0 && value < 1)) refuse("{} must be at least 0 and below 1, not {}.", flag, value);
}

/// Throws an Error.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// Why the last system call failed.
inline std::string system_reason() { return std::generic_category().message(errno); }

}  // namespace sparsetrain
