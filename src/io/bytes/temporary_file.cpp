#include "io/bytes/temporary_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <utility>

#include "sparsetrain/saving.hpp"

namespace sparsetrain {
namespace {

/// A signal handler can neither lock nor allocate, so the names lie in fixed slots. A file that
/// finds none free is left to the next run to remove.
struct NameSlot {
  std::atomic<bool> is_taken = false;
  std::atomic<bool> is_filled = false;
  std::array<char, PATH_MAX> name{};
};
std::array<NameSlot, 8> name_slots;

int remember_name(const std::string& name) {
  for (int i = 0; i < std::ssize(name_slots) && name.size() < PATH_MAX; ++i) {
    NameSlot& slot = name_slots[i];
    if (slot.is_taken.exchange(true)) continue;
    name.copy(slot.name.data(), name.size());
    slot.name[name.size()] = '\0';
    slot.is_filled = true;
    return i;
  }
  return -1;
}

bool has_name(int descriptor, const std::filesystem::path& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace

TemporaryFile::Outcome TemporaryFile::open(const std::filesystem::path& path, int flags) {
  for (;;) {
    descriptor_ =
        ::open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, 0666);
    if (descriptor_ < 0) return errno == EEXIST ? Outcome::kTaken : Outcome::kFailed;
    const bool taken = flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    // Its last holder may have deleted the file between these two calls.
    if (!taken && has_name(descriptor_, path)) break;
    close();
    if (taken) return Outcome::kTaken;
  }
  path_ = path;
  slot_ = remember_name(path_);
  return Outcome::kOpened;
}

// The name goes while the lock lasts, except on object stores, which delete only closed files.
TemporaryFile::~TemporaryFile() {
  const std::filesystem::path path = std::move(path_);
  keep();
  const bool remains = !path.empty() && unlink(path.c_str()) != 0 && errno != ENOENT;
  close();
  if (remains) unlink(path.c_str());
}

bool TemporaryFile::close() {
  return descriptor_ < 0 || ::close(std::exchange(descriptor_, -1)) == 0;
}

void TemporaryFile::keep() {
  path_.clear();
  if (slot_ < 0) return;
  NameSlot& slot = name_slots[std::exchange(slot_, -1)];
  slot.is_filled = false;
  slot.is_taken = false;
}

void remove_temporary_files() noexcept {
  for (const NameSlot& slot : name_slots) {
    if (slot.is_filled) unlink(slot.name.data());
  }
}

std::filesystem::path link_target(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  constexpr int kMostLinks = 40;  // as in Linux
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  // weakly_canonical() would stop at a link whose file does not exist yet.
  for (int links = 0; links < kMostLinks && fs::is_symlink(target, error); ++links) {
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  const fs::path canonical = fs::weakly_canonical(target, error);
  return error ? target : canonical;
}

}  // namespace sparsetrain
