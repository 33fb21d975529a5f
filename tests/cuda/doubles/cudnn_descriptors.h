#pragma once

// What cuDNN's opaque pointers point to in its double.

#include <cudnn.h>

#include <string>

#include "tests/cuda/doubles/math_libraries.h"
#include "tests/cuda/doubles/simulator.h"

struct cudnnContext {
  int device = pirogue::simulated::current_device();
  cudaStream_t stream = nullptr;
};

// Of a filter, n is the outputs and c the inputs of a group.
struct cudnnTensorStruct {
  bool channels_last = false;
  cudaDataType_t type = CUDA_R_32F;
  int64_t n = 0, c = 0, h = 0, w = 0;

  bool operator==(const cudnnTensorStruct&) const = default;
  int64_t size() const { return n * c * h * w; }
  size_t bytes() const { return size() * pirogue::simulated::element_bytes(type); }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  struct Axis {
    int64_t padding = 0, stride = 0, dilation = 0;
  };

  Axis down, across;
  bool flips = false;
  cudaDataType_t compute = CUDA_R_32F;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

struct cudnnActivationStruct {
  cudnnActivationMode_t mode = CUDNN_ACTIVATION_SIGMOID;
  bool keeps_nan = false;
};

namespace pirogue::simulated {

// Notes a Misuse that `body` throws, and gives the status for it.
template <class Body>
cudnnStatus_t cudnn_call(const char* call, const Body& body) {
  try {
    return body();
  } catch (const Misuse& misuse) {
    report_misuse(std::string(call) + ": " + misuse.what());
    return CUDNN_STATUS_BAD_PARAM;
  }
}

}  // namespace pirogue::simulated
