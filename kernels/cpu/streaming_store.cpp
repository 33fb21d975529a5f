#include "kernels/cpu/streaming_store.h"

#include <cstddef>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace pirogue::cpu {
namespace {

// About one core's share of a last-level cache and more. The size that the system reports is no guide: a
// virtual machine is told that of the whole processor.
constexpr int64_t kLeastStreamed = 8 << 20;
constexpr int64_t kStreamedBytesPerThread = 64 << 10;
constexpr int64_t kLine = 64;

#if defined(__SSE2__)
constexpr bool kHasStreamingStores = true;

// Only whole lines are streamed: part of one would cost more than a plain store.
void stream(std::byte* to, const std::byte* from, int64_t bytes) {
  const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLine);
  if (head > 0) std::memcpy(to, from, head);
  int64_t at = head;
  for (; at + kLine <= bytes; at += kLine) {
    const auto* source = reinterpret_cast<const __m128i*>(from + at);
    auto* target = reinterpret_cast<__m128i*>(to + at);
    const __m128i line[] = {_mm_loadu_si128(source), _mm_loadu_si128(source + 1), _mm_loadu_si128(source + 2),
                            _mm_loadu_si128(source + 3)};
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) _mm_stream_si128(target + i, line[i]);
  }
  if (at < bytes) std::memcpy(to + at, from + at, bytes - at);
}

void finish_streaming() { _mm_sfence(); }
#else
constexpr bool kHasStreamingStores = false;
void stream(std::byte* to, const std::byte* from, int64_t bytes) { std::memcpy(to, from, bytes); }
void finish_streaming() {}
#endif

}  // namespace

ResultWriter::ResultWriter(int64_t result_bytes)
    : streams_(kHasStreamingStores && result_bytes >= kLeastStreamed) {}

ResultWriter::~ResultWriter() {
  if (streams_) finish_streaming();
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
