#pragma once

#include <filesystem>
#include <vector>

namespace sparsetrain {

/// Those of `path` and the numbered siblings of FileLock::take_free_name() that exist, in order.
std::vector<std::filesystem::path> existing_siblings(const std::filesystem::path& path);

}  // namespace sparsetrain
