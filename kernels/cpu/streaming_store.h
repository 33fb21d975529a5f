#pragma once

// Writing results that no cache could hold. A plain store first reads the line that it overwrites, which is a
// third of a copy's traffic; a streaming store does not.

#include <cstdint>

#include "kernels/cpu/thread_pool.h"

namespace pirogue::cpu {

// Of a block that a kernel computes on its stack and then stores: short, so that reads and writes overlap.
inline constexpr int64_t kBlockBytes = 1024;

// The elements of the block that goes to `to`. It ends with a cache line, so that the next starts on one.
inline int64_t block_length(const void* to, int64_t element_bytes) {
  return (kBlockBytes - static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) % 64)) / element_bytes;
}

// Writes one thread's part of a result, past the caches if the result is large. Other threads may read what
// it wrote once it is destroyed.
class ResultWriter {
 public:
  explicit ResultWriter(int64_t result_bytes);
  ResultWriter(const ResultWriter&) = delete;
  ResultWriter& operator=(const ResultWriter&) = delete;
  ~ResultWriter();

  bool streams() const { return streams_; }
  // The two ranges must not overlap.
  void copy(void* to, const void* from, int64_t bytes) const;

 private:
  bool streams_;
};

// Copies with the pool's threads, unless `to` is `from`.
void copy_bytes(void* to, const void* from, int64_t bytes, ThreadPool& pool);

}  // namespace pirogue::cpu
