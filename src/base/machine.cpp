#include "base/machine.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <thread>

#include "base/control_groups.hpp"
#include "base/errors.hpp"

namespace sparsetrain {
namespace {

constexpr std::string_view kReadLess =
    "Stream it with --memory-limit, or use a machine with more memory.";

/// The file, read as far as that word.
std::ifstream after_word(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string word; file >> word && word != key;) {
  }
  return file;
}

double unused_memory() {
  std::ifstream file = after_word("/proc/meminfo", "MemAvailable:");
  double kibibytes = 0;
  return file >> kibibytes ? 1024 * kibibytes : std::numeric_limits<double>::infinity();
}

struct OwnMemory {
  double mapped;
  double anonymous;
};

OwnMemory own_memory() {
  double mapped = 0;
  double resident = 0;
  double of_files = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
  const double page = getpagesize();
  return {page * mapped, page * (resident - of_files)};
}

double resource_limit(decltype(RLIMIT_AS) resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return static_cast<double>(limit.rlim_cur);
}

int permitted_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  // The fixed-size set is too small beyond 1,024 cores.
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace

int usable_cores() {
  return static_cast<int>(
      std::min<double>(permitted_cores(), std::ceil(read_group_limits().cores)));
}

std::string core_mask() {
  std::string mask;
  after_word("/proc/self/status", "Cpus_allowed:") >> mask;
  return mask;
}

double address_space_left() {
  return std::max(0.0, resource_limit(RLIMIT_AS) - own_memory().mapped);
}

double available_memory(int sharers) {
  const GroupLimits group = read_group_limits();
  const double in_container =
      std::min(group.memory_bytes / sharers - own_memory().anonymous, group.memory_left);
  return std::min({unused_memory() / sharers, std::max(0.0, in_container), address_space_left(),
                   resource_limit(RLIMIT_RSS)});
}

bool can_have_memory(double bytes) { return bytes < 1e6 || bytes <= available_memory(); }

std::string readable_bytes(double bytes) {
  for (const char* unit : {"kB", "MB", "GB"}) {
    bytes /= 1000;
    if (bytes < 1000) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.1f} TB", bytes / 1000);
}

void require_memory(double bytes, std::string_view what, std::string_view remedy,
                    double available) {
  if (bytes > available) {
    refuse("{} needs {} of memory, but {} is available. {}", what, readable_bytes(bytes),
           readable_bytes(available), remedy);
  }
}

void require_memory(double bytes, std::string_view what, std::string_view remedy) {
  if (!can_have_memory(bytes)) require_memory(bytes, what, remedy, available_memory());
}

void require_memory_to_read(std::string_view file, double bytes, std::string_view what) {
  require_memory(bytes, fmt::format("{}: reading {}", file, what), kReadLess);
}

void refuse_to_read_on(std::string_view file) {
  refuse_file(file, "it holds more than fits the memory that is available. {}", kReadLess);
}

}  // namespace sparsetrain
