#pragma once

#include <filesystem>

namespace sparsetrain {

/// What Linux's control groups allow this process, as containers, systemd and Slurm set them. Each
/// is the least over its group and those above it, and infinite where there is no limit.
struct GroupLimits {
  double cores;         ///< seconds of processor time in a second
  double memory_bytes;  ///< beyond which the group is killed or held back
  double memory_left;   ///< of that, after what all of the group's processes and tmpfs files hold
};

/// Reads versions 1 and 2, from the /proc and /sys under `root`.
GroupLimits read_group_limits(const std::filesystem::path& root = "/");

}  // namespace sparsetrain
