#include "tools/output_path.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <set>

#include "tools/job.hpp"

namespace sparsetrain::command {

namespace fs = std::filesystem;

void check_output(const std::string& output, const std::vector<std::string>& inputs,
                  std::optional<FileKind> kind) {
  for (const std::string& input : inputs) require_outside(output, input);
  require_writable(output);
  if (kind) require_replaceable(output, *kind);
}

void require_distinct(const std::vector<std::string>& outputs) {
  std::set<fs::path> places;
  for (const std::string& output : outputs) {
    if (!output.empty() && !places.insert(fs::weakly_canonical(fs::absolute(output))).second) {
      throw InputError(fmt::format(
          "{}: two of --model, --checkpoint and --history would be written there. Name another "
          "file.",
          output));
    }
  }
}

std::optional<std::string> save_elsewhere(const CommonFlags& flags, const std::string& path,
                                          const Save& save) {
  const auto folder_in = [](const char* variable) {
    const char* named = std::getenv(variable);
    return named != nullptr && *named != '\0' ? named : "/tmp";
  };
  for (const fs::path parent : {".", folder_in("HOME"), folder_in("TMPDIR")}) {
    std::string folder = (parent / "sparsetrain-rescued-XXXXXX").lexically_normal();
    // Where no folder can be made the save fails, and so tells the other ranks.
    const bool is_made = is_first_rank(flags) && mkdtemp(folder.data()) != nullptr;
    std::string rescued = folder / fs::path(path).filename();
    try {
      save(rescued);
      return rescued;
    } catch (const Error&) {
      if (std::error_code not_empty; is_made) fs::remove(folder, not_empty);
    }
  }
  return std::nullopt;
}

}  // namespace sparsetrain::command
