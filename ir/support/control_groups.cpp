#include "ir/support/control_groups.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

namespace pirogue {

// A line is "0::/PATH", or in version 1 such as "4:cpu,cpuacct:/PATH".
std::vector<ControlGroup> control_groups(std::string_view controller, const std::string& root) {
  std::vector<ControlGroup> groups;
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const size_t path = line.find(":/");
    if (path == std::string::npos) continue;
    std::string controllers = line.substr(0, path) + ",";
    std::replace(controllers.begin(), controllers.end(), ':', ',');
    const bool is_version_2 = line.starts_with("0::/");
    if (!is_version_2 && controllers.find(fmt::format(",{},", controller)) == std::string::npos) continue;
    const std::string top =
        is_version_2 ? root + "/sys/fs/cgroup" : fmt::format("{}/sys/fs/cgroup/{}", root, controller);
    for (std::string group = line.substr(path + 1) + "/"; !group.empty();) {
      group.erase(group.rfind('/'));
      groups.push_back({top + group, is_version_2});
    }
  }
  return groups;
}

int cpu_quota(const std::string& root) {
  double least = std::numeric_limits<int>::max();
  for (const ControlGroup& group : control_groups("cpu", root)) {
    // With no limit, the quota is "max" or -1.
    double quota = 0, period = 0;
    if (group.is_version_2) {
      std::ifstream(group.folder + "/cpu.max") >> quota >> period;
    } else {
      std::ifstream(group.folder + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(group.folder + "/cpu.cfs_period_us") >> period;
    }
    // Rounded down, since idle threads spin, and one that is throttled holds up the rest.
    if (quota > 0 && period > 0) least = std::min(least, std::max(std::floor(quota / period), 1.0));
  }
  return static_cast<int>(least);
}

}  // namespace pirogue
