#include "base/control_groups.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <map>
#include <string>

namespace sparsetrain {
namespace {

GroupLimits limits_with(const std::string& membership,
                        std::map<std::string, std::string> group_files) {
  const auto root =
      std::filesystem::path(::testing::TempDir()) / "groups" / std::to_string(getpid());
  group_files["../../../proc/self/cgroup"] = membership;
  for (const auto& [name, text] : group_files) {
    const std::filesystem::path path = (root / "sys/fs/cgroup" / name).lexically_normal();
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const GroupLimits limits = read_group_limits(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(ControlGroups, TheTightestOfAGroupAndItsParentsCounts) {
  const GroupLimits limits = limits_with("0::/jobs/mine", {{"jobs/cpu.max", "150000 100000"},
                                                           {"jobs/memory.max", "max"},
                                                           {"jobs/mine/cpu.max", "max 100000"},
                                                           {"jobs/mine/memory.max", "4096"},
                                                           {"jobs/other/cpu.max", "1000 100000"}});
  EXPECT_EQ(limits.cores, 1.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(ControlGroups, AVersionOneContainerSeesItsGroupAtTheTop) {
  const GroupLimits limits = limits_with("5:memory:/docker/ab\n4:cpu,cpuacct:/docker/ab\n0::/",
                                         {{"cpu,cpuacct/cpu.cfs_quota_us", "200000"},
                                          {"cpu,cpuacct/cpu.cfs_period_us", "50000"},
                                          {"memory/memory.limit_in_bytes", "8192"}});
  EXPECT_EQ(limits.cores, 4);
  EXPECT_EQ(limits.memory_bytes, 8192);
}

TEST(ControlGroups, WhatOthersInTheGroupHoldIsNotLeftButTheirFileCacheIs) {
  const GroupLimits limits = limits_with(
      "0::/job", {{"job/memory.max", "9000"},
                  {"job/memory.high", "8000"},
                  {"job/memory.current", "5000"},
                  {"job/memory.stat",
                   "anon 2000\nfile 3000\nshmem 500\ninactive_file 1500\nactive_file 1000"}});
  EXPECT_EQ(limits.memory_bytes, 8000);
  EXPECT_EQ(limits.memory_left, 5500);
}

TEST(ControlGroups, AQuotaOfMinusOneIsNone) {
  const GroupLimits limits =
      limits_with("1:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}});
  EXPECT_TRUE(std::isinf(limits.cores));
  EXPECT_TRUE(std::isinf(limits.memory_bytes));
}

}  // namespace
}  // namespace sparsetrain
