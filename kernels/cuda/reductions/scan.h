#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/reductions/lines.h"

namespace pirogue::cuda {

// As a segment of a ScanGeometry.
struct ScanSegment {
  int64_t begin, end;
  int64_t earlier_begin, earlier_end;
};

struct Scan {
  AxisLines x, out, totals;
  const ScanSegment* segments = nullptr;
  int64_t segment_count = 0;
  int64_t x_begin = 0;
  int64_t out_begin = 0;
  bool product = false;
  bool exclusive = false;
  bool reverse = false;
  bool gives_totals = false;  // then the result has just one number for each segment
};

// T is float, which is summed as double, or double, int64_t or C128.
template <class T>
void launch_scan(const Scan& scan, const T* x, const T* totals, T* out, cudaStream_t stream);

}  // namespace pirogue::cuda
