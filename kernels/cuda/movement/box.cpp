#include "kernels/cuda/movement/box.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>

#include "ir/support/error.h"
#include "kernels/cuda/element.h"

namespace pirogue::cuda {
namespace {

using Dims = std::vector<BoxPair::Dim>;

// Below this, tiles would be mostly empty, and the few streams of a plain copy stay in the cache.
constexpr int64_t kLeastTransposedSide = 8;

// The widest items that the box can be moved in, given the addresses and strides in `others`.
int64_t item_bytes_of(const BoxPair& box, int64_t others) {
  const BoxPair::Dim& row = box.dims[0];
  if (row.from_stride != 1 || row.to_stride != 1) return box.element_bytes;
  int64_t elements = row.count | box.from_offset | box.to_offset;
  for (size_t i = 1; i < box.dims.size(); ++i) elements |= box.dims[i].from_stride | box.dims[i].to_stride;
  return widest_access(others, elements * box.element_bytes);
}

Dims in_items(const BoxPair& box, int64_t item_bytes) {
  const int64_t elements = item_bytes / box.element_bytes;
  Dims dims = box.dims;
  dims[0].count /= elements;
  for (size_t i = 1; i < dims.size(); ++i) {
    dims[i].from_stride /= elements;
    dims[i].to_stride /= elements;
  }
  if (dims[0].count == 1 && dims.size() > 1) dims.erase(dims.begin());
  return dims;
}

// Puts the dims in the order that launch_transpose wants, if it suits them.
bool arrange_as_transpose(Dims& dims) {
  const auto is_long = [](const BoxPair::Dim& dim) { return dim.count >= kLeastTransposedSide; };
  if (dims[0].to_stride != 1 || std::abs(dims[0].from_stride) < kLeastTransposedSide / 2 || !is_long(dims[0]))
    return false;
  const auto across = std::find_if(dims.begin(), dims.end(), [&](const BoxPair::Dim& dim) {
    return dim.from_stride == 1 && is_long(dim);
  });
  if (across == dims.end()) return false;
  std::rotate(dims.begin() + 1, across, across + 1);
  if (dims.size() == 2) dims.push_back({1, 0, 0});
  return true;
}

// Gives `visit` the box, in several parts if it has more dims than a launch takes. With each come its
// offsets, in bytes.
void for_each_part(const BoxPair& box, const Dims& dims, int64_t item_bytes,
                   const std::function<void(StridedBox& part, StridedBox::Offsets offsets)>& visit) {
  StridedBox part{.count = 1, .rank = std::min(static_cast<int>(dims.size()), StridedBox::kMostDims)};
  int64_t parts = 1;
  for (size_t i = 0; i < dims.size(); ++i) {
    (i < part.rank ? part.count : parts) *= dims[i].count;
    if (i < part.rank) part.dims[i] = {Divider(dims[i].count), dims[i].from_stride, dims[i].to_stride};
  }
  for (int64_t index = 0; index < parts; ++index) {
    int64_t from_offset = box.from_offset * box.element_bytes;
    int64_t to_offset = box.to_offset * box.element_bytes;
    int64_t rest = index;
    for (size_t i = part.rank; i < dims.size(); rest /= dims[i++].count) {
      from_offset += rest % dims[i].count * dims[i].from_stride * item_bytes;
      to_offset += rest % dims[i].count * dims[i].to_stride * item_bytes;
    }
    visit(part, {from_offset, to_offset});
  }
}

StridedBox placed(StridedBox part, const void* from, void* to, StridedBox::Offsets offsets) {
  part.from = static_cast<const std::byte*>(from) + offsets.from;
  part.to = static_cast<std::byte*>(to) + offsets.to;
  return part;
}

void in_launches(const std::vector<StridedBox>& boxes,
                 const std::function<void(const StridedBox* first, int count)>& launch) {
  for (size_t first = 0; first < boxes.size(); first += kMostBoxesInALaunch)
    launch(&boxes[first], static_cast<int>(std::min<size_t>(boxes.size() - first, kMostBoxesInALaunch)));
}

CastLaunchers launchers_for(DType from, DType to) {
  if (from == DType::F32)
    return to == DType::F16 ? cast_launchers<float, F16>() : cast_launchers<float, BF16>();
  return from == DType::F16 ? cast_launchers<F16, float>() : cast_launchers<BF16, float>();
}

Combining combining_of(Reduction reduction, DType dtype) {
  if (dtype == DType::Bool) {
    const bool any = reduction == Reduction::Or || reduction == Reduction::Sum || reduction == Reduction::Max;
    return any ? Combining::Max : Combining::Min;
  }
  if (reduction == Reduction::Sum) return Combining::Sum;
  if (reduction == Reduction::Prod) return Combining::Prod;
  if (reduction == Reduction::Max && !is_complex(dtype)) return Combining::Max;
  if (reduction == Reduction::Min && !is_complex(dtype)) return Combining::Min;
  fail("{} cannot be reduced by {}", to_string(dtype), to_string(reduction));
}

auto reduce_launcher(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::F32: return launch_box_reduce<float>;
    case DType::F64: return launch_box_reduce<double>;
    case DType::F16: return launch_box_reduce<F16>;
    case DType::BF16: return launch_box_reduce<BF16>;
    case DType::I64: return launch_box_reduce<int64_t>;
    case DType::I32: return launch_box_reduce<int32_t>;
    case DType::I16: return launch_box_reduce<int16_t>;
    case DType::I8: return launch_box_reduce<int8_t>;
    case DType::C64: return launch_box_reduce<C64>;
    case DType::C128: return launch_box_reduce<C128>;
    case DType::U8:
    case DType::Bool: break;
  }
  // clang-format on
  return launch_box_reduce<uint8_t>;
}

}  // namespace

BoxPair::BoxPair(const Shape& shape, const BoxSide& from, const BoxSide& to, size_t bytes_each)
    : from_offset(from.offset),
      to_offset(to.offset),
      count(element_count(shape)),
      element_bytes(static_cast<int64_t>(bytes_each)) {
  Dims sorted;
  for (size_t dim = shape.size(); count > 0 && dim-- > 0;) {
    if (shape[dim] > 1) sorted.push_back({shape[dim], from.strides[dim], to.strides[dim]});
  }
  // Neighbouring threads then write neighbouring elements.
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const Dim& a, const Dim& b) { return std::abs(a.to_stride) < std::abs(b.to_stride); });
  for (const Dim& dim : sorted) {
    if (!dims.empty() && dim.from_stride == dims.back().from_stride * dims.back().count &&
        dim.to_stride == dims.back().to_stride * dims.back().count) {
      dims.back().count *= dim.count;
    } else {
      dims.push_back(dim);
    }
  }
  if (dims.empty()) dims.push_back({count, 1, 1});
}

void BoxCopy::enqueue(const void* from, void* to, cudaStream_t stream) const {
  const CopyJob job{this, from, to};
  enqueue_copies({&job, 1}, stream);
}

void BoxCopy::enqueue(const void* from, void* to, const Shift& shift, cudaStream_t stream) const {
  const int64_t item_bytes = item_bytes_of(box_, widest_access(from, to, shift.row_bytes));
  for_each_part(box_, in_items(box_, item_bytes), item_bytes,
                [&](StridedBox& part, StridedBox::Offsets offsets) {
                  launch_copy(placed(part, from, to, offsets), item_bytes, shift, stream);
                });
}

void enqueue_copies(std::span<const CopyJob> jobs, cudaStream_t stream) {
  std::map<int64_t, std::vector<StridedBox>> by_item_bytes;
  for (const CopyJob& job : jobs) {
    const BoxPair& box = job.copy->box();
    if (box.count == 0) continue;
    const int64_t item_bytes = item_bytes_of(box, widest_access(job.from, job.to));
    Dims dims = in_items(box, item_bytes);
    const bool transposes = arrange_as_transpose(dims);
    for_each_part(box, dims, item_bytes, [&](StridedBox& part, StridedBox::Offsets offsets) {
      part = placed(part, job.from, job.to, offsets);
      if (transposes) return launch_transpose(part, item_bytes, stream);
      by_item_bytes[item_bytes].push_back(part);
    });
  }
  for (const auto& group : by_item_bytes) {
    in_launches(group.second, [&](const StridedBox* first, int count) {
      if (count == 1) return launch_copy(*first, group.first, {}, stream);
      launch_copies(first, count, group.first, stream);
    });
  }
}

void enqueue_casts(std::span<const CopyJob> jobs, DType from, DType to, cudaStream_t stream) {
  const CastLaunchers launchers = launchers_for(from, to);
  const auto from_bytes = static_cast<int64_t>(byte_size(from)),
             to_bytes = static_cast<int64_t>(byte_size(to));
  std::vector<StridedBox> untiled;
  for (const CopyJob& job : jobs) {
    const BoxPair& box = job.copy->box();
    if (box.count == 0) continue;
    Dims dims = box.dims;
    const bool transposes = arrange_as_transpose(dims);
    for_each_part(box, dims, from_bytes, [&](StridedBox& part, StridedBox::Offsets offsets) {
      part = placed(part, job.from, job.to, {offsets.from, offsets.to / from_bytes * to_bytes});
      if (transposes) return launchers.transpose(part, stream);
      untiled.push_back(part);
    });
  }
  in_launches(untiled, [&](const StridedBox* first, int count) { launchers.together(first, count, stream); });
}

BoxReduce::BoxReduce(const Shape& shape, const BoxSide& from, const BoxSide& to, DType dtype,
                     Reduction reduction)
    : box_(shape, from, to, byte_size(dtype)), dtype_(dtype), combining_(combining_of(reduction, dtype)) {}

void BoxReduce::enqueue(std::span<const void* const> sources, void* to, cudaStream_t stream) const {
  if (box_.count == 0) return;
  int64_t access = widest_access(to);
  for (const void* source : sources) access = widest_access(access, source);
  const bool packed = item_bytes_of(box_, access) == 16;
  const int64_t item_bytes = packed ? 16 : box_.element_bytes;
  for_each_part(
      box_, in_items(box_, item_bytes), item_bytes, [&](StridedBox& part, StridedBox::Offsets offsets) {
        part.to = static_cast<std::byte*>(to) + offsets.to;
        for (size_t first = 0; first < sources.size(); first += BoxSources::kMost) {
          BoxSources some{
              .count = static_cast<int>(std::min<size_t>(sources.size() - first, BoxSources::kMost)),
              .offset = offsets.from,
              .continues = first > 0};
          std::copy_n(sources.begin() + first, some.count, some.buffers);
          reduce_launcher(dtype_)(part, some, combining_, packed, stream);
        }
      });
}

void fill_elements(void* to, const void* element, size_t element_bytes, int64_t count, cudaStream_t stream) {
  unsigned char pattern[16];
  for (size_t at = 0; at < sizeof(pattern); at += element_bytes)
    std::memcpy(pattern + at, element, element_bytes);
  const int64_t bytes = count * static_cast<int64_t>(element_bytes);
  const int64_t item_bytes = widest_access(to, bytes);
  launch_fill(to, pattern, item_bytes, bytes / item_bytes, stream);
}

// By a kernel, since in a graph a kernel follows a kernel sooner than a copy node does.
void copy_bytes(const void* from, void* to, int64_t bytes, cudaStream_t stream) {
  constexpr int64_t kWorthASecondLaunch = 1 << 16;
  if (from == to) return;
  const int64_t tail = bytes < kWorthASecondLaunch ? 0 : bytes % widest_access(from, to);
  BoxCopy({bytes - tail}, {0, {1}}, {0, {1}}, 1).enqueue(from, to, stream);
  BoxCopy({tail}, {bytes - tail, {1}}, {bytes - tail, {1}}, 1).enqueue(from, to, stream);
}

}  // namespace pirogue::cuda
