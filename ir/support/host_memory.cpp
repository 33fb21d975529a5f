#include "ir/support/host_memory.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <optional>

#include "ir/support/bytes_text.h"
#include "ir/support/control_groups.h"
#include "ir/support/error.h"

namespace pirogue {
namespace {

constexpr int64_t kUnlimitedKib = std::numeric_limits<int64_t>::max() >> 12;
constexpr int64_t kLeastCheckedBytes = 32 << 20;

// The number after `label` at the start of a line of a file.
std::optional<int64_t> number_in_file(const std::string& path, std::string_view label = {}) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t start = line.find_first_not_of(" \t", label.size());
    if (!line.starts_with(label) || start == std::string::npos) continue;
    int64_t number = 0;
    if (std::from_chars(&line[start], line.data() + line.size(), number).ec == std::errc()) return number;
  }
  return std::nullopt;
}

// The least of the limits of the process's control groups and of those above them.
int64_t control_group_kib(const std::string& root) {
  int64_t least = kUnlimitedKib;
  for (const ControlGroup& group : control_groups("memory", root)) {
    const std::string path = group.folder + (group.is_version_2 ? "/memory.max" : "/memory.limit_in_bytes");
    if (const std::optional<int64_t> limit = number_in_file(path)) least = std::min(least, *limit >> 10);
  }
  return least;
}

}  // namespace

int64_t memory_left(const std::string& root) {
  const std::string machine = root + "/proc/meminfo";
  const int64_t memory =
      std::min(number_in_file(machine, "MemTotal:").value_or(kUnlimitedKib), control_group_kib(root));
  const int64_t swap = number_in_file(machine, "SwapTotal:").value_or(0);
  const int64_t held = number_in_file(root + "/proc/self/status", "RssAnon:").value_or(0);
  return std::max<int64_t>(memory + swap - held, 0) << 10;
}

void require_memory(int64_t bytes, std::string_view purpose) {
  if (bytes < kLeastCheckedBytes) return;
  if (const int64_t left = memory_left(); bytes > left) {
    fail_run("out of memory: {} needs {}, and this process can have {} more at most", purpose,
             bytes_text(bytes), bytes_text(left));
  }
}

}  // namespace pirogue
