#include "kernels/cuda/device.cuh"
#include "kernels/cuda/images/boxes.h"

namespace pirogue::cuda {
namespace {

__global__ void code_boxes(const __grid_constant__ BoxCoder coder, const double* priors,
                           const double* variances, const double* targets, double* out) {
  if (thread_number() < coder.boxes()) coder.code(priors, variances, targets, out, thread_number());
}

__global__ void decode_boxes(const YoloHead head, const YoloHead::Tensors tensors) {
  if (thread_number() < head.boxes()) head.decode(tensors, thread_number());
}

}  // namespace

void launch_box_coder(const BoxCoder& coder, const double* priors, const double* variances,
                      const double* targets, double* out, cudaStream_t stream) {
  launch(code_boxes, thread_each(coder.boxes()), stream, coder, priors, variances, targets, out);
}

void launch_yolo_box(const YoloHead& head, const YoloHead::Tensors& tensors, cudaStream_t stream) {
  launch(decode_boxes, thread_each(head.boxes()), stream, head, tensors);
}

}  // namespace pirogue::cuda
