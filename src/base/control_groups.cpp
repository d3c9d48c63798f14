#include "base/control_groups.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <string>

namespace sparsetrain {
namespace {

namespace fs = std::filesystem;

constexpr double kNoLimit = std::numeric_limits<double>::infinity();

/// No limit is spelt "max" or -1, or has no file.
double next_limit(std::istream& file) {
  double value = 0;
  return file >> value && value > 0 ? value : kNoLimit;
}

double limit_in(const fs::path& path) {
  std::ifstream file(path);
  return next_limit(file);
}

/// The page cache is left out, since the kernel gives it up when asked.
double memory_held_by(const fs::path& group) {
  std::map<std::string, double> bytes;
  std::ifstream file(group / "memory.stat");
  for (std::string key; file >> key;) file >> bytes[key];
  return bytes.contains("anon") ? bytes["anon"] + bytes["shmem"]
                                : bytes["total_rss"] + bytes["total_shmem"];
}

void apply_group(const fs::path& group, GroupLimits& limits) {
  const auto apply_quota = [&](double quota, double period) {
    if (period != kNoLimit) limits.cores = std::min(limits.cores, quota / period);
  };
  std::ifstream quota_and_period(group / "cpu.max");
  const double quota = next_limit(quota_and_period);
  apply_quota(quota, next_limit(quota_and_period));
  apply_quota(limit_in(group / "cpu.cfs_quota_us"), limit_in(group / "cpu.cfs_period_us"));
  const double memory = std::min({limit_in(group / "memory.max"), limit_in(group / "memory.high"),
                                  limit_in(group / "memory.limit_in_bytes")});
  if (memory == kNoLimit) return;
  limits.memory_bytes = std::min(limits.memory_bytes, memory);
  limits.memory_left = std::min(limits.memory_left, memory - memory_held_by(group));
}

}  // namespace

GroupLimits read_group_limits(const fs::path& root) {
  GroupLimits limits{kNoLimit, kNoLimit, kNoLimit};
  std::ifstream lines(root / "proc/self/cgroup");
  // Each line is "number:controllers:path". Version 2 names no controllers.
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    // A container may see its own group at the top, and nothing at the path.
    fs::path group = root / "sys/fs/cgroup" / controllers;
    apply_group(group, limits);
    for (const fs::path& part : fs::path(path).relative_path()) apply_group(group /= part, limits);
  }
  return limits;
}

}  // namespace sparsetrain
