#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "pirogue/tensor.h"

namespace pirogue {

// The bytes of a file, read-only. A large file is mapped, so that only the pages that are used are read;
// a small one or a pipe is read to its end. Copies share the bytes.
class MappedFile {
 public:
  // Fails, naming `path`, if it cannot be read, or is a folder, a device or a Git LFS pointer.
  explicit MappedFile(std::string path);
  // Bytes that are in memory already, and that `owner` keeps there. `path` names them in errors.
  MappedFile(std::string path, std::string_view bytes, std::shared_ptr<const void> owner);

  const std::string& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }
  // Keeps the bytes alive.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  // Fails if the file has changed under its mapping, so that what was read may be a mix.
  void require_unchanged() const;

  // The tensor whose elements start at `offset`. It refers to the file, even if they are not aligned: a
  // process may need only a part of a weight. Fails if the file ends before they do.
  Tensor tensor_at(size_t offset, DType dtype, Shape shape) const;

 private:
  std::string path_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace pirogue
