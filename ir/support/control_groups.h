#pragma once

// The limits that a container sets. `root` is where proc/ and sys/ are.

#include <string>
#include <string_view>
#include <vector>

namespace pirogue {

struct ControlGroup {
  std::string folder;
  bool is_version_2 = false;
};

// The process's groups that may have a `controller` such as "memory", and all those above them.
std::vector<ControlGroup> control_groups(std::string_view controller, const std::string& root = {});

// How many threads the process's quota of CPU time keeps busy; the largest int if it has none.
int cpu_quota(const std::string& root = {});

}  // namespace pirogue
