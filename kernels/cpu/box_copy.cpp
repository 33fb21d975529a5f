#include "kernels/cpu/box_copy.h"

#include <cstring>

namespace pirogue::cpu {
namespace {

constexpr int64_t kBytesPerThread = 64 << 10;

template <size_t kBytes>
void copy_strided(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                  int64_t count) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, kBytes);
}

template <size_t kBytes>
void fill(std::byte* to, const void* element, int64_t count) {
  std::byte value[kBytes];
  std::memcpy(value, element, kBytes);
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kBytes, value, kBytes);
}

}  // namespace

BoxCopy::BoxCopy(const Shape& shape, const Side& from, const Side& to, size_t element_bytes)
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
  if (dims_.empty()) dims_.push_back({1, element_bytes_, element_bytes_});
}

void BoxCopy::run(const void* from, void* to, ThreadPool& pool) const {
  if (dims_.empty()) return;
  const int64_t row_bytes = bytes_ / dims_[0].count;
  pool.run_ranges(dims_[0].count, (kBytesPerThread + row_bytes - 1) / row_bytes,
                  [&](int64_t begin, int64_t end) { run_rows(from, to, begin, end); });
}

void BoxCopy::run_rows(const void* from, void* to, int64_t begin, int64_t end) const {
  if (begin == end) return;
  copy_dim(0, end - begin, static_cast<const std::byte*>(from) + from_offset_ + begin * dims_[0].from_stride,
           static_cast<std::byte*>(to) + to_offset_ + begin * dims_[0].to_stride);
}

void BoxCopy::copy_dim(size_t dim, int64_t count, const std::byte* from, std::byte* to) const {
  const int64_t from_stride = dims_[dim].from_stride;
  const int64_t to_stride = dims_[dim].to_stride;
  if (dim + 1 < dims_.size()) {
    for (int64_t i = 0; i < count; ++i)
      copy_dim(dim + 1, dims_[dim + 1].count, from + i * from_stride, to + i * to_stride);
  } else if (to_stride == element_bytes_ && from_stride == element_bytes_) {
    std::memcpy(to, from, count * element_bytes_);
  } else if (to_stride == element_bytes_ && from_stride == 0) {
    fill_elements(to, from, element_bytes_, count);
  } else {
    // clang-format off
    switch (element_bytes_) {
      case 1: return copy_strided<1>(from, from_stride, to, to_stride, count);
      case 2: return copy_strided<2>(from, from_stride, to, to_stride, count);
      case 4: return copy_strided<4>(from, from_stride, to, to_stride, count);
      case 8: return copy_strided<8>(from, from_stride, to, to_stride, count);
      default: return copy_strided<16>(from, from_stride, to, to_stride, count);
    }
    // clang-format on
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
