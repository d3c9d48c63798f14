#include "io/bytes/atomic_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <cstdio>
#include <fstream>
#include <utility>

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "sparsetrain/saving.hpp"

namespace sparsetrain {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view kTemporaryInfix = ".sparsetrain-";
constexpr std::string_view kTemporaryEnding = ".tmp";

/// Ends the names of this host's temporary files.
std::string ending_of_this_host() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return fmt::format("@{:08x}{}", std::hash<std::string_view>()(host.data()) >> 32,
                     kTemporaryEnding);
}

// Some network file systems show a lock only on its own host, so another host's file must be old.
bool may_be_live_elsewhere(const fs::path& file, std::string_view suffix) {
  std::error_code gone;
  return suffix.find('@') != std::string_view::npos && !suffix.ends_with(ending_of_this_host()) &&
         fs::file_time_type::clock::now() - std::chrono::hours(1) < fs::last_write_time(file, gone);
}

/// In a sticky folder such as /tmp, only the owner of a file or of the folder may replace the file.
bool is_protected(const fs::path& target) {
  struct stat file{};
  struct stat folder{};
  const uid_t user = geteuid();
  return stat(target.c_str(), &file) == 0 && stat(target.parent_path().c_str(), &folder) == 0 &&
         (folder.st_mode & S_ISVTX) != 0 && user != 0 && user != file.st_uid &&
         user != folder.st_uid;
}

// Only root may give a file away. Anyone else can still keep its group, if they belong to it.
void copy_owner_and_mode(const fs::path& from, int descriptor) {
  struct stat status{};
  if (stat(from.c_str(), &status) != 0) return;
  if (fchown(descriptor, status.st_uid, status.st_gid) != 0) {
    std::ignore = fchown(descriptor, static_cast<uid_t>(-1), status.st_gid);
  }
  fchmod(descriptor, status.st_mode & ACCESSPERMS);
}

[[noreturn]] void fail_to_write(const std::string& name) {
  throw WriteError(
      fmt::format("{}: cannot write it: {}. Any earlier file of that name is unchanged.", name,
                  system_reason()));
}

/// `position` is the descriptor's, and moves with it.
bool write_all(int descriptor, std::string_view bytes, Index& position) {
  const Index start = position;
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return false;
    position += count;
    bytes.remove_prefix(count);
  }
  // The disk can start while the rest is made. It is a hint: fsync() reports any failure.
  if (position > start) sync_file_range(descriptor, start, position - start, SYNC_FILE_RANGE_WRITE);
  return true;
}

}  // namespace

void remove_abandoned_files(const fs::path& target) {
  const std::string start = target.filename().string().append(kTemporaryInfix);
  std::error_code error;
  for (fs::directory_iterator entry(target.parent_path(), error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with(start) || !name.ends_with(kTemporaryEnding)) continue;
    if (may_be_live_elsewhere(entry->path(), name.substr(start.size()))) continue;
    TemporaryFile().open(entry->path(), 0);  // It is deleted if its lock is free.
  }
}

AtomicFile::AtomicFile(const fs::path& path, const fs::path& like)
    : name_(path.string()), target_(link_target(path)) {
  std::error_code absent;
  const fs::file_status status = fs::symlink_status(target_, absent);
  if (!target_.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
    refuse_file(name_, "cannot write there: it is a folder or a device. Name a file.");
  }
  if (is_protected(target_)) {
    refuse_file(name_, "cannot replace it: it belongs to another user. Name another file.");
  }
  remove_abandoned_files(target_);
  using enum TemporaryFile::Outcome;
  auto outcome = kTaken;
  for (int attempt = 0; outcome == kTaken; ++attempt) {
    outcome = temporary_.open(fmt::format("{}{}{}-{}{}", target_.string(), kTemporaryInfix,
                                          getpid(), attempt, ending_of_this_host()),
                              O_CREAT | O_EXCL);
  }
  if (outcome == kFailed) {
    refuse_file(name_, "cannot write there: {}. Name a file in a folder that you can write to.",
                system_reason());
  }
  copy_owner_and_mode(fs::exists(status) ? target_ : like, temporary_.descriptor());
}

void AtomicFile::require_room(Index bytes) const {
  if (bytes == 0) return;
  const auto refuse_size = [&](std::string_view problem) {
    refuse_file(name_, "cannot write its {}: {}.", readable_bytes(static_cast<double>(bytes)),
                problem);
  };
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (std::cmp_greater(bytes, limit.rlim_cur)) {
    refuse_size("that is over the limit on a file's size. Raise it with ulimit -f");
  }
  // Only allocating shows a quota. File systems that cannot allocate may still tell their room.
  const int file = temporary_.descriptor();
  if (fallocate(file, FALLOC_FL_KEEP_SIZE, 0, bytes) == 0) return;
  const bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  struct statvfs disk{};
  if (is_full || (fstatvfs(file, &disk) == 0 && disk.f_blocks > 0 &&
                  std::cmp_greater(bytes, disk.f_bavail * disk.f_frsize))) {
    refuse_size("the disk or your quota has no room. Free some, or name a file on another disk");
  }
}

void AtomicFile::append(std::string_view bytes) {
  if (!write_all(temporary_.descriptor(), bytes, size_)) fail_to_write(name_);
}

// The file is opened afresh, since a network file system shows others' writes only then.
bool AtomicFile::adopt(Index end, std::string_view last_bytes) {
  if (fsync(temporary_.descriptor()) != 0) fail_to_write(name_);
  std::ifstream file(temporary_.path(), std::ios::binary);
  std::string found(last_bytes.size(), ' ');
  file.seekg(end - std::ssize(found)).read(found.data(), std::ssize(found));
  size_ = end;
  return file && found == last_bytes;
}

void AtomicFile::commit() {
  if (fsync(temporary_.descriptor()) != 0) fail_to_write(name_);
  if (rename(temporary_.path().c_str(), target_.c_str()) != 0) {
    // Object stores cannot rename, and a file that is mounted into a container cannot be replaced.
    const bool cannot_rename =
        errno == ENOSYS || errno == ENOTSUP || errno == EPERM || errno == EBUSY || errno == EXDEV;
    if (!cannot_rename || !temporary_.close()) fail_to_write(name_);
    return copy_over_target();
  }
  temporary_.keep();
  // Syncing the folder makes the new name survive a power cut. Not every file system can.
  const int folder = open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

// While the target is incomplete the temporary file is the only whole copy, so nothing deletes it.
void AtomicFile::copy_over_target() {
  const fs::path whole = temporary_.path();
  std::ifstream from(whole, std::ios::binary);
  if (!from) fail_to_write(name_);
  std::ofstream to(target_, std::ios::binary);
  if (!to) fail_to_write(name_);
  temporary_.keep();
  if (size_ > 0) to << from.rdbuf();
  const bool has_all = to.tellp() == size_;
  to.close();
  if (!to || !has_all) {
    throw WriteError(fmt::format("{}: cannot write it: {}. Move the whole copy, {}, elsewhere.",
                                 name_, system_reason(), whole.string()));
  }
  unlink(whole.c_str());
}

PartWriter::PartWriter(const fs::path& path, const std::string& temporary_name, Index offset)
    : name_(path.string()),
      descriptor_(open((link_target(path).parent_path() / temporary_name).c_str(),
                       O_WRONLY | O_NOFOLLOW | O_CLOEXEC)),
      offset_(offset) {
  if (descriptor_ < 0) fail_to_write(name_);
}

PartWriter::~PartWriter() {
  if (descriptor_ >= 0) close(descriptor_);
}

void PartWriter::append(std::string_view bytes) {
  if (lseek(descriptor_, offset_, SEEK_SET) < 0 || !write_all(descriptor_, bytes, offset_))
    fail_to_write(name_);
}

void PartWriter::finish() {
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0) fail_to_write(name_);
}

void save_file(const fs::path& path, const std::function<void(const ByteWriter&)>& contents,
               const fs::path& like) {
  AtomicFile file(path, like);
  contents([&](std::string_view bytes) { file.append(bytes); });
  file.commit();
}

void require_writable(const fs::path& path, Index bytes) { AtomicFile(path).require_room(bytes); }

}  // namespace sparsetrain
