#pragma once

// What gpu-bench times. bench/gpu/compare.py does the same work in PyTorch, under the same names.

#include <functional>
#include <string>
#include <vector>

namespace pirogue::bench {

struct Measure {
  std::string name;
  double microseconds = 0;  // the median
  int64_t bytes = 0;        // read and written, where that is what limits it
};
using Measures = std::vector<Measure>;

// `small` shrinks every size, to try the benchmark itself.
Measures measure_kernels(bool small);
Measures measure_reshards(bool small);
// Also writes the logits that it gets into `folder`, for the peer to compare.
Measures measure_gpt2(bool small, const std::string& folder);

// The median of `rounds` calls, after some to warm up. `work` returns once the device is done.
double median_microseconds(int rounds, const std::function<void()>& work);

}  // namespace pirogue::bench
