#include "frontend/files/paths.h"

#include <climits>
#include <filesystem>

namespace pirogue {

namespace fs = std::filesystem;

bool is_regular_file(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::optional<std::string> path_inside(const std::string& folder, const std::string& name) {
  if (name.empty() || name.size() >= PATH_MAX || name[0] == '/' || name.find('\0') != std::string::npos)
    return std::nullopt;
  fs::path path = folder;
  std::error_code ignored;
  for (const fs::path& part : fs::path(name)) {
    if (part == ".." || (path != folder && fs::is_symlink(path, ignored))) return std::nullopt;
    path /= part;
  }
  return path;
}

std::string folder_of(const std::string& path) {
  return fs::path(path).has_parent_path() ? fs::path(path).parent_path() : ".";
}

}  // namespace pirogue
