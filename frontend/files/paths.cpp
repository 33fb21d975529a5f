#include "frontend/files/paths.h"

#include <sys/stat.h>

#include <climits>

namespace pirogue {

bool is_regular_file(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

bool is_folder(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::optional<std::string> path_inside(const std::string& folder, const std::string& name) {
  if (name.empty() || name.size() >= PATH_MAX || name[0] == '/' || name.find('\0') != std::string::npos ||
      ("/" + name + "/").find("/../") != std::string::npos) {
    return std::nullopt;
  }
  const std::string start = folder.ends_with('/') ? folder : folder + "/";
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    struct stat status {};
    if (::lstat((start + name.substr(0, end)).c_str(), &status) != 0) break;
    if (S_ISLNK(status.st_mode)) return std::nullopt;
  }
  return start + name;
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash == 0 ? 1 : slash);
}

}  // namespace pirogue
