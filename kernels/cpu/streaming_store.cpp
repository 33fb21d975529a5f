#include "kernels/cpu/streaming_store.h"

#include <hwy/cache_control.h>

#include <cstddef>
#include <cstring>

#include "kernels/cpu/tuned/vector_kernels.h"

namespace pirogue::cpu {
namespace {

// About one core's share of a last-level cache and more. The size that the system reports is no guide: a
// virtual machine is told that of the whole processor.
constexpr int64_t kLeastStreamed = 8 << 20;
constexpr int64_t kStreamedBytesPerThread = 64 << 10;
constexpr int64_t kLine = 64;

// Only whole lines are streamed: part of one would cost more than a plain store.
void stream(std::byte* to, const std::byte* from, int64_t bytes) {
  const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLine);
  if (head > 0) std::memcpy(to, from, head);
  const int64_t lines = (bytes - head) / kLine, at = head + lines * kLine;
  tuned::best_vector_kernels().stream_lines(from + head, lines, to + head);
  if (at < bytes) std::memcpy(to + at, from + at, bytes - at);
}

}  // namespace

ResultWriter::ResultWriter(int64_t result_bytes) : streams_(result_bytes >= kLeastStreamed) {}

ResultWriter::~ResultWriter() {
  if (streams_) hwy::FlushStream();
}

void ResultWriter::copy(void* to, const void* from, int64_t bytes) const {
  if (streams_ && bytes >= 4 * kLine) {
    stream(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
  } else {
    std::memcpy(to, from, bytes);
  }
}

void copy_bytes(void* to, const void* from, int64_t bytes, ThreadPool& pool) {
  if (to == from) return;
  pool.run_ranges(bytes, kStreamedBytesPerThread, [&](int64_t begin, int64_t end) {
    ResultWriter(bytes).copy(static_cast<std::byte*>(to) + begin, static_cast<const std::byte*>(from) + begin,
                             end - begin);
  });
}

}  // namespace pirogue::cpu
