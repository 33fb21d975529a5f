#pragma once

#include <optional>

#include "frontend/files/atomic_file.h"
#include "frontend/files/mapped_file.h"
#include "pirogue/files.h"

namespace pirogue {

// For a file that is open already: a pipe can be read only once. `wanted` is as from_unsigned takes it.
Tensor read_npy(const MappedFile& file, std::optional<DType> wanted = {});

// For a caller that commits several files together.
void write_npy(const Tensor& tensor, AtomicFile& file);

}  // namespace pirogue
