#include "ir/support/control_groups.h"

#include <gtest/gtest.h>

#include <limits>

#include "tests/support/scratch.h"

namespace pirogue {
namespace {

TEST(ControlGroups, TheCpuQuotaIsTheLeastOnTheWayUp) {
  constexpr int kNone = std::numeric_limits<int>::max();
  const Scratch root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup/a/b", "sys/fs/cgroup/cpu"})
    std::filesystem::create_directories(root.path(folder));
  EXPECT_EQ(cpu_quota(root.folder()), kNone);
  root.write("proc/self/cgroup", "0::/a/b\n");
  root.write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root.folder()), kNone);
  root.write("sys/fs/cgroup/a/cpu.max", "350000 100000\n");
  EXPECT_EQ(cpu_quota(root.folder()), 3);
  root.write("sys/fs/cgroup/cpu.max", "10000 100000\n");
  EXPECT_EQ(cpu_quota(root.folder()), 1);

  // In a container, the old kind of group names a path of the host's and has its limit at the top.
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu_quota(root.folder()), kNone);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(cpu_quota(root.folder()), 2);
}

}  // namespace
}  // namespace pirogue
