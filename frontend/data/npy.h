#pragma once

#include <optional>

#include "frontend/files/atomic_file.h"
#include "frontend/files/mapped_file.h"
#include "pirogue/files.h"

namespace pirogue {

// For a file that is open already: a pipe can be read only once. `wanted` is as from_unsigned takes it.
Tensor read_npy(const MappedFile& file, std::optional<DType> wanted = {});

// An array as NumPy describes it: its element type, such as "<f4", and where its elements are in `file`.
struct NumpyArray {
  std::string element_type;
  Shape shape;
  bool fortran_order = false;
  size_t offset = 0;
  std::optional<size_t> size;  // in bytes, if it is stated
};
Tensor read_numpy_array(const MappedFile& file, const NumpyArray& array, std::optional<DType> wanted = {});

// For a caller that commits several files together.
void write_npy(const Tensor& tensor, AtomicFile& file);

}  // namespace pirogue
