#pragma once

#include "frontend/files/atomic_file.h"
#include "pirogue/files.h"

namespace pirogue {

// For a caller that commits several files together.
void write_npy(const Tensor& tensor, AtomicFile& file);

}  // namespace pirogue
