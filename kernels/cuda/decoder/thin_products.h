#pragma once

// Products of so few rows that reading the weights is all their cost, as in decoding.

#include "kernels/cuda/decoder/narrow_weights.h"
#include "kernels/cuda/decoder/row_norm.h"
#include "kernels/cuda/products/multiply.h"
#include "kernels/cuda/target.h"

namespace pirogue::cuda {

// The products of one x with up to three matrices, each of whose columns is unbroken.
struct ThinProducts {
  static constexpr int kMost = 3;
  // With more rows, the cache would no longer deliver x as fast as memory delivers the weights.
  static constexpr int kMostRows = kCudaTarget.joined_rows;
  // Of an x that is normalised, which then lies in shared memory.
  static constexpr int64_t kMostNormalizedBytes = kCudaTarget.joined_norm_bytes;

  struct Part {
    const void* weights;
    int64_t stride;  // from a column to the next
    int64_t columns;
    void* out;
    int64_t out_stride;
    Epilogue epilogue;
  };

  const void* x;
  int64_t x_stride;
  int rows;
  int depth;
  bool normalizes;
  RowNorm norm;
  // The first part's results are multiplied by the second's, which has no `out`.
  bool gated;
  int count;
  Part parts[kMost];
  NarrowColumns narrow;  // of all parts, in place of their strides
};

// T is F16, BF16 or float.
template <class T>
void launch_thin_products(const ThinProducts& products, int multiprocessors, cudaStream_t stream);

// Whether that kernel is quicker than the library for a lone product of aligned operands.
inline bool is_thin(const ProductShape& shape, int64_t element_bytes) {
  // Shorter columns would leave most lanes idle. Much longer ones than there are would leave most of the GPU
  // so.
  constexpr int64_t kLeastDepth = 64, kMostDepthPerColumn = 64;
  return element_bytes <= 4 && shape.batch == 1 && shape.rows > 0 && shape.rows <= ThinProducts::kMostRows &&
         !shape.x.transposed && shape.y.transposed && shape.depth >= kLeastDepth &&
         shape.depth <= kMostDepthPerColumn * shape.columns && shape.depth <= 1 << 30 &&
         (shape.depth | shape.x.stride | shape.y.stride) * element_bytes % 16 == 0;
}

// Launches it for such a product, and returns whether it has.
template <class T>
bool launch_thin_product(const ProductShape& shape, const ProductOperands& operands, int multiprocessors,
                         cudaStream_t stream);

}  // namespace pirogue::cuda
