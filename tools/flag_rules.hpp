#pragma once

#include <functional>
#include <string>

#include "tools/flags.hpp"

// The rules that depend on whether a flag was given, which the library's options cannot tell.

namespace sparsetrain::command {

using WasGiven = std::function<bool(const std::string& flag)>;

/// Network flags that were left out follow the model that training starts from.
void inherit_network(const WasGiven& given, NetworkOptions& network);

/// Throws an InputError for a flag that the optimizer, the schedule or the loss would ignore.
void refuse_idle_flags(const WasGiven& given, const AllOptions& options);

}  // namespace sparsetrain::command
