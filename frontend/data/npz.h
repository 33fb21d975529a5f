#pragma once

// NumPy's archives of named arrays, as numpy.savez and numpy.savez_compressed write them.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/files/zip_archive.h"
#include "pirogue/files.h"

namespace pirogue {

class NpzFile {
 public:
  explicit NpzFile(const MappedFile& file);

  // Whether a file starts as one does: as a zip archive whose first member, if any, is an array.
  static bool recognises(std::string_view bytes);

  // Sorted.
  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const;
  // Unpacks one array. Fails if there is none of that name. `wanted` is as from_unsigned takes it.
  Tensor tensor(const std::string& name, std::optional<DType> wanted = {}) const;

 private:
  ZipArchive archive_;
  std::vector<std::string> names_;
};

}  // namespace pirogue
