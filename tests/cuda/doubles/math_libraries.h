#pragma once

// What the doubles of cuBLASLt and cuDNN share, and what tests may ask of them. They know just the calls that
// the kernels make. They compute in f64, after rounding f32 operands to TF32 wherever the call allows that.

#include <library_types.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace pirogue::simulated {

// The real libraries say only at run time what they support, and it differs between GPUs and versions.
enum class Support : uint8_t {
  Everything,
  ReluDropsNans,
  NoEpilogues,
  NothingWhenRun,  // though asking beforehand succeeds
  Nothing,
};

class ScopedSupport {
 public:
  explicit ScopedSupport(Support support);
  ScopedSupport(const ScopedSupport&) = delete;
  ScopedSupport& operator=(const ScopedSupport&) = delete;
  ~ScopedSupport();

 private:
  Support previous_;
};
Support library_support();

// The calls of this thread that were taken.
struct LibraryCalls {
  int64_t plain = 0;
  int64_t with_epilogue = 0;
};
LibraryCalls& library_calls();

// For the doubles themselves. Types are the four real float types.

size_t element_bytes(cudaDataType_t type);
void read_elements(const void* from, cudaDataType_t type, bool as_tf32, double* to, int64_t count);
void write_elements(const double* from, void* to, cudaDataType_t type, int64_t count);
double dot(const double* x, const double* y, int64_t count);
// Throws Misuse with `rule` unless it `holds`.
void require(bool holds, const char* rule);
bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes);

}  // namespace pirogue::simulated
