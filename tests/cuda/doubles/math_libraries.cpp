#include "tests/cuda/doubles/math_libraries.h"

#include <atomic>
#include <bit>
#include <cmath>

#include "ir/host_tensor.h"
#include "tests/cuda/doubles/simulator.h"

namespace pirogue::simulated {
namespace {

std::atomic<Support> current_support = Support::Everything;

DType dtype_of(cudaDataType_t type) {
  require(type == CUDA_R_16F || type == CUDA_R_16BF || type == CUDA_R_32F || type == CUDA_R_64F,
          "the double knows only real floats");
  return type == CUDA_R_16F    ? DType::F16
         : type == CUDA_R_16BF ? DType::BF16
         : type == CUDA_R_32F  ? DType::F32
                               : DType::F64;
}

// Keeps 10 of the 23 bits of the fraction.
float rounded_to_tf32(float value) {
  return std::isnan(value) ? value
                           : std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000U) & ~0x1fffU);
}

}  // namespace

ScopedSupport::ScopedSupport(Support support) : previous_(current_support.exchange(support)) {}
ScopedSupport::~ScopedSupport() { current_support = previous_; }
Support library_support() { return current_support; }

LibraryCalls& library_calls() {
  thread_local LibraryCalls calls;
  return calls;
}

size_t element_bytes(cudaDataType_t type) { return byte_size(dtype_of(type)); }

void read_elements(const void* from, cudaDataType_t type, bool as_tf32, double* to, int64_t count) {
  if (type != CUDA_R_32F) return convert_elements(from, dtype_of(type), to, DType::F64, count);
  const auto* values = static_cast<const float*>(from);
  for (int64_t i = 0; i < count; ++i) to[i] = as_tf32 ? rounded_to_tf32(values[i]) : values[i];
}

void write_elements(const double* from, void* to, cudaDataType_t type, int64_t count) {
  convert_elements(from, DType::F64, to, dtype_of(type), count);
}

double dot(const double* x, const double* y, int64_t count) {
  double sums[4] = {};
  int64_t at = 0;
  for (; at + 4 <= count; at += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += x[at + lane] * y[at + lane];
  }
  for (; at < count; ++at) sums[0] += x[at] * y[at];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

void require(bool holds, const char* rule) {
  if (!holds) throw Misuse(rule);
}

bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a), second = reinterpret_cast<uintptr_t>(b);
  return first < second + b_bytes && second < first + a_bytes;
}

}  // namespace pirogue::simulated
