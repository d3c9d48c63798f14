#include "io/bytes/file_lock.hpp"

#include <fcntl.h>

#include <charconv>
#include <map>

#include "base/errors.hpp"
#include "io/bytes/temporary_file.hpp"
#include "sparsetrain/saving.hpp"

namespace sparsetrain {

namespace fs = std::filesystem;

namespace {

fs::path numbered_sibling(const fs::path& path, int number) {
  if (number == 1) return path;
  return fs::path(path).replace_filename(
      fmt::format("{}-{}{}", path.stem().string(), number, path.extension().string()));
}

}  // namespace

// The lock has a file of its own, because each save puts another file at the path itself.
struct FileLock::Held {
  TemporaryFile file;
};

// A lock file that cannot be made stops nothing: the save fails too, and says why.
std::optional<FileLock> FileLock::try_take(const fs::path& path) {
  const auto held = std::make_shared<Held>();
  const fs::path name = link_target(path) += ".sparsetrain-lock";
  if (held->file.open(name, O_CREAT) == TemporaryFile::Outcome::kTaken) return std::nullopt;
  FileLock lock;
  lock.path_ = path;
  lock.held_ = held;
  return lock;
}

FileLock FileLock::take(const fs::path& path) {
  if (std::optional<FileLock> lock = try_take(path)) return *lock;
  refuse_file(path.string(),
              "another run that is still going saves to this file. Wait for it, or name another "
              "file.");
}

FileLock FileLock::take_free_name(const fs::path& path) {
  for (int number = 1;; ++number) {
    const fs::path name = numbered_sibling(path, number);
    const auto is_free = [&] {
      std::error_code unreadable;
      return !fs::exists(fs::symlink_status(name, unreadable));
    };
    if (!is_free()) continue;
    // Its last holder may have saved there since that look.
    if (std::optional<FileLock> lock = try_take(name); lock && is_free()) return *lock;
  }
}

std::vector<fs::path> existing_siblings(const fs::path& path) {
  std::map<int, fs::path> by_number;
  std::error_code error;
  for (fs::directory_iterator entry(fs::absolute(path, error).parent_path(), error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string stem = entry->path().stem();
    const std::string_view digits = std::string_view(stem).substr(stem.rfind('-') + 1);
    int number = 1;
    if (stem != path.stem()) std::from_chars(digits.begin(), digits.end(), number);
    const fs::path sibling = numbered_sibling(path, number);
    if (sibling.filename() == entry->path().filename()) by_number[number] = sibling;
  }
  std::vector<fs::path> siblings;
  siblings.reserve(by_number.size());
  for (const auto& [number, sibling] : by_number) siblings.push_back(sibling);
  return siblings;
}

}  // namespace sparsetrain
