#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/divider.h"
#include "kernels/cuda/position.h"

namespace pirogue::cuda {

// Copies up to three tensors of rows, each of which it may turn by rotary angles, and may write into a cache.
struct RotaryCopies {
  static constexpr int kMost = 3;

  struct Copy {
    const void* from;
    void* to;
    int64_t rows;
    bool turns;
    Divider sharing;  // neighbouring rows with the same angles
    // In a cache, a sample's rows start `cache_rows` apart, and `token_rows` later for each earlier token.
    bool is_cached;
    Divider sample_rows;
    int64_t cache_rows;
    int64_t token_rows;
  };

  int size;  // of a row
  const float* cosines;
  const float* sines;
  Divider angle_rows;
  bool negates;  // the second half, as it moves to the first
  Position position;
  int count;
  Copy copies[kMost];
};

// T is F16, BF16 or float.
template <class T>
void launch_rotary_copies(const RotaryCopies& all, cudaStream_t stream);

}  // namespace pirogue::cuda
