#pragma once

#include <optional>
#include <string>

namespace pirogue {

// Both follow links. Neither throws.
bool is_regular_file(const std::string& path);
bool is_folder(const std::string& path);

// The path of the file that a model names, or nothing if the name leads out of `folder`: from the root,
// through `..`, or through a link to a folder. The file itself may be a link, as those of Hugging Face's
// cache are.
std::optional<std::string> path_inside(const std::string& folder, const std::string& name);

// The folder that holds `path`; "." for a bare name.
std::string folder_of(const std::string& path);

}  // namespace pirogue
