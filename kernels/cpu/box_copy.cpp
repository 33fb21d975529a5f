#include "kernels/cpu/box_copy.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/cpu/streaming_store.h"

namespace pirogue::cpu {
namespace {

constexpr int64_t kBytesPerThread = 64 << 10;
// A shorter dim does not divide evenly enough among threads.
constexpr int64_t kShortestSharedDim = 16;
constexpr int64_t kWidestElement = 16;  // bytes

template <size_t kBytes>
void copy_strided(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                  int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, kBytes);
}

// With the step a constant, the compiler makes a vector loop.
template <int64_t kStep>
void copy_words(const std::byte* __restrict from, std::byte* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + 4 * i, from + 4 * kStep * i, 4);
}

void copy_strided(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count,
                  int64_t element_bytes) {
  if (element_bytes == 4 && to_stride == 4) {
    if (from_stride == 8) return copy_words<2>(from, to, count);
    if (from_stride == -4) return copy_words<-1>(from, to, count);
  }
  // clang-format off
  switch (element_bytes) {
    case 1: return copy_strided<1>(from, from_stride, to, to_stride, count);
    case 2: return copy_strided<2>(from, from_stride, to, to_stride, count);
    case 4: return copy_strided<4>(from, from_stride, to, to_stride, count);
    case 8: return copy_strided<8>(from, from_stride, to, to_stride, count);
    default: return copy_strided<16>(from, from_stride, to, to_stride, count);
  }
  // clang-format on
}

// Streaming stores want whole lines, so the elements are first put side by side.
void gather_by_blocks(const std::byte* from, int64_t from_stride, std::byte* to, int64_t count,
                      int64_t element_bytes, const ResultWriter& writer) {
  alignas(64) std::byte block[kBlockBytes];
  for (int64_t at = 0, length = 0; at < count; at += length) {
    length = std::min(count - at, block_length(to + at * element_bytes, element_bytes));
    copy_strided(from + at * from_stride, from_stride, block, element_bytes, length, element_bytes);
    writer.copy(to + at * element_bytes, block, length * element_bytes);
  }
}

template <size_t kBytes>
void fill(std::byte* to, const void* element, int64_t count) {
  std::byte value[kBytes];
  std::memcpy(value, element, kBytes);
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kBytes, value, kBytes);
}

}  // namespace

BoxCopy::BoxCopy(const Shape& shape, const BoxSide& from, const BoxSide& to, size_t element_bytes)
    : element_bytes_(static_cast<int64_t>(element_bytes)) {
  bytes_ = element_count(shape) * element_bytes_;
  if (bytes_ == 0) return;
  from_offset_ = from.offset * element_bytes_;
  to_offset_ = to.offset * element_bytes_;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    const Dim dim{shape[i], from.strides[i] * element_bytes_, to.strides[i] * element_bytes_};
    if (!dims_.empty() && dims_.back().from_stride == dim.from_stride * dim.count &&
        dims_.back().to_stride == dim.to_stride * dim.count) {
      dims_.back() = {dims_.back().count * dim.count, dim.from_stride, dim.to_stride};
    } else {
      dims_.push_back(dim);
    }
  }
  // A short row is copied as one wide element, which spares a call for each.
  if (dims_.size() > 1 && dims_.back().from_stride == element_bytes_ &&
      dims_.back().to_stride == element_bytes_) {
    const int64_t row_bytes = dims_.back().count * element_bytes_;
    if (row_bytes <= kWidestElement && std::has_single_bit(static_cast<uint64_t>(row_bytes))) {
      element_bytes_ = row_bytes;
      dims_.pop_back();
    }
  }
  if (dims_.empty()) dims_.push_back({1, element_bytes_, element_bytes_});
  for (size_t dim = 1; dim < dims_.size() && dims_[shared_dim_].count < kShortestSharedDim; ++dim) {
    if (dims_[dim].count > dims_[shared_dim_].count) shared_dim_ = dim;
  }
}

struct BoxCopy::Share {
  int64_t begin;
  int64_t end;
  ResultWriter writer;
};

void BoxCopy::run(const void* from, void* to) const {
  if (!dims_.empty()) copy_share(from, to, 0, dims_[shared_dim_].count);
}

void BoxCopy::run(const void* from, void* to, ThreadPool& pool) const {
  if (bytes_ < 2 * kBytesPerThread) return run(from, to);
  const int64_t count = dims_[shared_dim_].count;
  const int64_t step_bytes = bytes_ / count;
  pool.run_ranges(count, (kBytesPerThread + step_bytes - 1) / step_bytes,
                  [&](int64_t begin, int64_t end) { copy_share(from, to, begin, end); });
}

void BoxCopy::copy_share(const void* from, void* to, int64_t begin, int64_t end) const {
  const std::byte* source = static_cast<const std::byte*>(from) + from_offset_;
  std::byte* target = static_cast<std::byte*>(to) + to_offset_;
  // The buffer assignment, which kernels are bound without, may have made the source where it belongs.
  const auto is_alike = [](const Dim& dim) { return dim.from_stride == dim.to_stride; };
  if (source == target && std::all_of(dims_.begin(), dims_.end(), is_alike)) return;
  copy_dim({begin, end, ResultWriter(bytes_)}, 0, source, target);
}

void BoxCopy::copy_dim(const Share& share, size_t dim, const std::byte* from, std::byte* to) const {
  auto [count, from_stride, to_stride] = dims_[dim];
  if (dim == shared_dim_) {
    count = share.end - share.begin;
    from += share.begin * from_stride;
    to += share.begin * to_stride;
  }
  if (dim + 1 < dims_.size()) {
    for (int64_t i = 0; i < count; ++i) copy_dim(share, dim + 1, from + i * from_stride, to + i * to_stride);
  } else if (to_stride == element_bytes_ && from_stride == element_bytes_) {
    share.writer.copy(to, from, count * element_bytes_);
  } else if (to_stride == element_bytes_ && from_stride == 0) {
    fill_elements(to, from, element_bytes_, count);
  } else if (to_stride == element_bytes_ && share.writer.streams() && count * element_bytes_ >= kBlockBytes) {
    gather_by_blocks(from, from_stride, to, count, element_bytes_, share.writer);
  } else {
    copy_strided(from, from_stride, to, to_stride, count, element_bytes_);
  }
}

void fill_elements(void* to, const void* element, size_t element_bytes, int64_t count) {
  auto* bytes = static_cast<std::byte*>(to);
  // clang-format off
  switch (element_bytes) {
    case 1: return fill<1>(bytes, element, count);
    case 2: return fill<2>(bytes, element, count);
    case 4: return fill<4>(bytes, element, count);
    case 8: return fill<8>(bytes, element, count);
    default: return fill<16>(bytes, element, count);
  }
  // clang-format on
}

}  // namespace pirogue::cpu
