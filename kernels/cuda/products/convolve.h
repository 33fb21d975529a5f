#pragma once

// Our own kernels for convolutions.

#include "kernels/cuda/images/image.h"
#include "kernels/cuda/products/multiply.h"

namespace pirogue::cuda {

// As a SlidingAxis of ir/ops/sliding.h.
struct ConvAxis {
  int64_t kernel;
  Divider stride;
  int64_t dilation;
  int64_t pad_before;
};

// From a weight to the next group's, output channel's, input channel's and tap's. Taps go row by row.
struct FilterStrides {
  int64_t group;
  int64_t output;
  int64_t input;
  int64_t tap;
};

struct ConvShape {
  ImageLayout input;
  ImageLayout output;
  ConvAxis down;
  ConvAxis across;
  int64_t group_inputs;
  Divider group_outputs;
  FilterStrides filter;
  bool transposed;
};

// In these, x is the image and y the filter. An epilogue needs the channels last.

// Takes any convolution, with a thread for each result. T is a float type.
template <class T>
void launch_direct_convolution(const ConvShape& shape, const ProductOperands& operands, cudaStream_t stream);

// On the tensor cores, for the channels last and a filter of [outputs, height, width, inputs]. T is F16 or
// BF16. The padded image's sides and the filter's size for one output are below the first limit.
inline constexpr int kLargestTiledSide = 1 << 29;
inline constexpr int kMostTiledGroups = 65535;
template <class T>
void launch_tiled_convolution(const ConvShape& shape, const ProductOperands& operands, cudaStream_t stream);

// For the channels last, each a group of its own, and a filter of [height, width, channels]. T is F16, BF16
// or float.
template <class T>
void launch_depthwise_convolution(const ConvShape& shape, const ProductOperands& operands,
                                  cudaStream_t stream);

// One image of a deformable convolution.
template <class T>
struct DeformedImage {
  const T* pixels;
  const T* shifts;
  const T* mask;  // may be null
  int64_t deformable_groups;
};

// Writes what the taps read, as [input channels, taps, output pixels]. T is float or double.
template <class T>
void launch_deformed_patches(const ConvShape& shape, const DeformedImage<T>& image, T* patches,
                             cudaStream_t stream);

}  // namespace pirogue::cuda
