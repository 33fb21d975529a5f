#pragma once

#include <cuda_runtime_api.h>

#include "pirogue/tensor.h"

namespace pirogue::cuda {

// As convert_elements in ir/host_tensor.h does. It only puts work on the stream.
void convert_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count,
                      cudaStream_t stream);

}  // namespace pirogue::cuda
