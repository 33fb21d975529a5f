#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "pirogue/error.h"

namespace pirogue {

// An empty folder that lasts as long as this object.
class Scratch {
 public:
  Scratch() : folder_(::testing::TempDir() + "pirogue-XXXXXX") {
    if (::mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  const std::string& folder() const { return folder_; }
  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  size_t file_count() const { return std::distance(std::filesystem::directory_iterator(folder_), {}); }

  // Returns the file's path.
  std::string write(const std::string& name, std::string_view bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }
  std::string read(const std::string& name) const {
    std::ostringstream content;
    content << std::ifstream(path(name), std::ios::binary).rdbuf();
    return content.str();
  }

 private:
  std::string folder_;
};

// The message of the Error that `body` throws.
template <class Body>
std::string error_from(Body&& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// The bytes of `items`, as they lie in memory.
template <class T>
std::string bytes_of(std::initializer_list<T> items) {
  return {reinterpret_cast<const char*>(items.begin()), items.size() * sizeof(T)};
}

inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

}  // namespace pirogue
