#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/files/mapped_file.h"

namespace pirogue {

// The named tensors of a .safetensors file, which is mapped.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(MappedFile file);

  // Whether a file starts as one does.
  static bool recognises(std::string_view bytes);

  std::vector<std::string> names() const;
  bool has(const std::string& name) const { return entries_.contains(name); }
  // Fails if there is no such tensor, or Pirogue lacks its element type.
  Tensor tensor(const std::string& name) const;

 private:
  struct Entry {
    std::string dtype;
    Shape shape;
    size_t offset = 0;  // in the file
    size_t size = 0;
  };

  MappedFile file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace pirogue
