// Preloaded into the command, this gives it surroundings that a test cannot otherwise arrange:
//   FAULT_CLOCK_RATE=N   the monotonic clock runs N times as fast
//   FAULT_OBJECT_STORE=1 files can be neither renamed nor written out of order

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace {

bool fails_on_object_store() {
  if (std::getenv("FAULT_OBJECT_STORE") == nullptr) return false;
  errno = ENOSYS;
  return true;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
extern "C" int clock_gettime(clockid_t clock, timespec* time) {
  const auto result = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  const char* rate = std::getenv("FAULT_CLOCK_RATE");
  if (result != 0 || clock != CLOCK_MONOTONIC || rate == nullptr) return result;
  constexpr std::int64_t kBillion = 1'000'000'000;
  const std::int64_t now = time->tv_sec * kBillion + time->tv_nsec;
  static const std::int64_t start = now;
  const std::int64_t shown = start + (now - start) * std::strtol(rate, nullptr, 10);
  *time = {shown / kBillion, shown % kBillion};
  return 0;
}

extern "C" int rename(const char* from, const char* to) {
  return fails_on_object_store() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

extern "C" ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  return fails_on_object_store() ? -1 : syscall(SYS_pwrite64, file, bytes, size, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
