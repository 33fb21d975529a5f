#pragma once

// Reading the files of a model's folder, so that every complaint names the file.

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>

#include "pirogue/error.h"

namespace examples {

[[noreturn]] inline void refuse(const std::string& path, const std::string& cause) {
  throw pirogue::Error(pirogue::Error::Kind::BadInput, cause, path);
}

inline std::ifstream open_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse(path, "cannot open it");
  return file;
}

// Hands the file's content to `read`, and returns what that does.
template <class Read>
auto read_json(const std::string& path, Read read) {
  try {
    return read(nlohmann::json::parse(open_file(path)));
  } catch (const nlohmann::json::exception& error) {
    refuse(path, error.what());
  } catch (const std::ios_base::failure&) {
    refuse(path, "cannot read it");
  }
}

// Hands `read` the path and the content, if there is such a file.
template <class Read>
void read_json_if_there(const std::string& path, Read read) {
  if (std::filesystem::exists(path))
    read_json(path, [&](const nlohmann::json& content) { read(path, content); });
}

// Refuses a config that gives one of the `assumed` settings another value.
inline void require_settings(const std::string& path, const nlohmann::json& config,
                             const nlohmann::json& assumed) {
  for (const auto& setting : assumed.items()) {
    const nlohmann::json given = config.value(setting.key(), setting.value());
    if (given == setting.value()) continue;
    refuse(path, "its " + setting.key() + " is " + given.dump() + ", and only " + setting.value().dump() +
                     " is supported");
  }
}

}  // namespace examples
