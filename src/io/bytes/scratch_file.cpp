#include "io/bytes/scratch_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/errors.hpp"

namespace sparsetrain {
namespace {

constexpr std::size_t kMostCached = std::size_t{4} << 20;

[[noreturn]] void fail_to_keep_copy(std::string_view verb) {
  const std::string reason = system_reason();
  fail(
      "{}: cannot {} the copy of the data that is streamed: {}. Set TMPDIR to a folder on a disk "
      "with room for it, or raise --memory-limit.",
      ScratchFile::folder(), verb, reason);
}

}  // namespace

std::string ScratchFile::folder() {
  const char* given = std::getenv("TMPDIR");
  return given != nullptr && *given != '\0' ? given : "/var/tmp";
}

bool ScratchFile::is_held_in_memory() {
  struct statfs system{};
  return statfs(folder().c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

ScratchFile::ScratchFile() {
  std::string name = folder() + "/.sparsetrain-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail_to_keep_copy("create");
  unlink(name.c_str());
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);
}

ScratchFile::~ScratchFile() { close(descriptor_); }

void ScratchFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), std::min(bytes.size(), kMostCached));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_keep_copy("write");
    bytes = bytes.subspan(count);
    note_cached(count);
  }
}

void ScratchFile::read(Index offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_to_keep_copy("read");
    offset += count;
    bytes = bytes.subspan(count);
    note_cached(count);
  }
}

// Only pages that have reached the disk can be dropped. So it waits for those that were sent last
// time, and sends the rest.
void ScratchFile::note_cached(Index bytes) const {
  if (cached_.fetch_add(bytes) + bytes < Index{kMostCached}) return;
  cached_ = 0;
  if (sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) !=
          0 &&
      (errno == EIO || errno == ENOSPC)) {
    fail_to_keep_copy("write");
  }
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
}

}  // namespace sparsetrain
