#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sparsetrain/saving.hpp"
#include "tools/flags.hpp"

namespace sparsetrain::command {

/// Throws an InputError, before any work is done, if `output` cannot be written, is an input, or
/// holds something other than a file of this `kind`.
void check_output(const std::string& output, const std::vector<std::string>& inputs,
                  std::optional<FileKind> kind);

/// Throws an InputError if two of them are one file. Empty names are passed over.
void require_distinct(const std::vector<std::string>& outputs);

using Save = std::function<void(const std::string& path)>;

/// Saves a file that is meant for `path` in a new private folder: in the working, the home or else
/// the temporary folder. Returns where, or nothing if all fail. The other ranks take part, and
/// touch no file.
std::optional<std::string> save_elsewhere(const CommonFlags& flags, const std::string& path,
                                          const Save& save);

}  // namespace sparsetrain::command
