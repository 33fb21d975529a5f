#pragma once

// NumPy's archives of named arrays, as numpy.savez and numpy.savez_compressed write them.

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
  // Unpacks one array. Fails if there is none of that name.
  Tensor tensor(const std::string& name) const;

 private:
  ZipArchive archive_;
  std::vector<std::string> names_;
};

}  // namespace pirogue
