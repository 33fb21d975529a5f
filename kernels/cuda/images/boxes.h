#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/boxes.h"

namespace pirogue::cuda {

void launch_box_coder(const BoxCoder& coder, const double* priors, const double* variances,
                      const double* targets, double* out, cudaStream_t stream);
void launch_yolo_box(const YoloHead& head, const YoloHead::Tensors& tensors, cudaStream_t stream);

}  // namespace pirogue::cuda
