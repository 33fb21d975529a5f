#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/files/mapped_file.h"
#include "ir/type.h"

namespace pirogue {

// The named tensors of a .safetensors file, or of the several that a .safetensors.index.json lists. The
// files are mapped.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const MappedFile& file);

  // Whether a file starts as one does.
  static bool recognises(std::string_view bytes);
  // Whether it starts as an index does.
  static bool recognises_index(std::string_view bytes);

  std::vector<std::string> names() const;
  bool has(const std::string& name) const { return entries_.contains(name); }
  // Fails if there is no such tensor, or Pirogue lacks its element type. `wanted` is as from_unsigned takes
  // it.
  Tensor tensor(const std::string& name, std::optional<DType> wanted = {}) const;

 private:
  struct Entry {
    MappedFile file;
    std::string dtype;
    Shape shape;
    size_t offset = 0;  // in the file
    size_t size = 0;
  };
  using Entries = std::map<std::string, Entry>;

  static Entries read_header(const MappedFile& file);
  static Entries read_index(const MappedFile& index);

  std::string path_;
  Entries entries_;
};

// What a .safetensors file starts with whose tensors follow in this order, with no gaps.
std::string safetensors_header(const std::vector<std::pair<std::string, Type>>& tensors);

}  // namespace pirogue
