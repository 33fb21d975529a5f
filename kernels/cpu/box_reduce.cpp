#include "kernels/cpu/box_reduce.h"

#include "ir/host_tensor.h"
#include "ir/support/error.h"
#include "kernels/cpu/streaming_store.h"

namespace pirogue::cpu {
namespace {

constexpr int64_t kElementsPerThread = 16384;

template <Reduction kReduction, class T>
T reduce_two(T a, T b) {
  if constexpr (kReduction == Reduction::Max) {
    return a < b || b != b ? b : a;  // NOLINT(misc-redundant-expression): a NaN wins
  } else if constexpr (kReduction == Reduction::Min) {
    return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
  } else if constexpr (std::is_integral_v<T>) {
    // Unsigned, because signed overflow is undefined.
    const auto x = static_cast<uint64_t>(a);
    const auto y = static_cast<uint64_t>(b);
    return static_cast<T>(kReduction == Reduction::Sum ? x + y : x * y);
  } else {
    return kReduction == Reduction::Sum ? a + b : a * b;
  }
}

template <Reduction kReduction, class T>
void combine(const std::byte* a, const std::byte* b, std::byte* result, int64_t count) {
  const auto* x = reinterpret_cast<const T*>(a);
  const auto* y = reinterpret_cast<const T*>(b);
  auto* out = reinterpret_cast<T*>(result);
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) out[i] = reduce_two<kReduction>(x[i], y[i]);
}

template <class T, bool kOrdered = true>
BoxReduce::Combine combiner(Reduction reduction) {
  if (reduction == Reduction::Sum) return combine<Reduction::Sum, T>;
  if (reduction == Reduction::Prod) return combine<Reduction::Prod, T>;
  if constexpr (kOrdered) {
    if (reduction == Reduction::Max) return combine<Reduction::Max, T>;
    if (reduction == Reduction::Min) return combine<Reduction::Min, T>;
  }
  fail("{} cannot be reduced by {}", to_string(DTypeOf<T>::value), to_string(reduction));
}

BoxReduce::Combine combiner(DType dtype, Reduction reduction) {
  // clang-format off
  switch (dtype) {
    case DType::F16: case DType::BF16:  // see `combine_in_f32`
    case DType::F32: return combiner<float>(reduction);
    case DType::F64: return combiner<double>(reduction);
    case DType::I64: return combiner<int64_t>(reduction);
    case DType::I32: return combiner<int32_t>(reduction);
    case DType::I16: return combiner<int16_t>(reduction);
    case DType::I8: return combiner<int8_t>(reduction);
    case DType::U8: return combiner<uint8_t>(reduction);
    case DType::C64: return combiner<std::complex<float>, false>(reduction);
    case DType::C128: return combiner<std::complex<double>, false>(reduction);
    case DType::Bool: break;
  }
  // clang-format on
  const bool any = reduction == Reduction::Or || reduction == Reduction::Sum || reduction == Reduction::Max;
  return combiner<uint8_t>(any ? Reduction::Max : Reduction::Min);
}

// A block of 16-bit floats is rounded once, after the last holder: a running total in bf16 stalls at 256
// ones.
template <class Source>
void combine_in_f32(BoxReduce::Combine combine, DType dtype, std::span<const int> holders,
                    const Source& source, std::byte* result, int64_t count) {
  alignas(64) std::byte totals[2 * kBlockBytes];
  alignas(64) std::byte terms[2 * kBlockBytes];
  convert_elements(source(holders[0]), dtype, totals, DType::F32, count);
  for (const int holder : holders.subspan(1)) {
    convert_elements(source(holder), dtype, terms, DType::F32, count);
    combine(totals, terms, totals, count);
  }
  convert_elements(totals, DType::F32, result, dtype, count);
}

}  // namespace

BoxReduce::BoxReduce(const Shape& shape, const BoxSide& from, const BoxSide& to, DType dtype,
                     Reduction reduction)
    : from_offset_(from.offset),
      to_offset_(to.offset),
      element_bytes_(static_cast<int64_t>(byte_size(dtype))),
      dtype_(dtype),
      combine_(combiner(dtype, reduction)) {
  for (size_t dim = shape.size(); dim-- > 0;) {
    if (shape[dim] == 1) continue;
    if (outer_.empty() && from.strides[dim] == row_length_ && to.strides[dim] == row_length_) {
      row_length_ *= shape[dim];
    } else {
      outer_.push_back({shape[dim], from.strides[dim], to.strides[dim]});
      rows_ *= shape[dim];
    }
  }
}

void BoxReduce::run(const void* const* buffers, std::span<const int> holders, void* to,
                    ThreadPool& pool) const {
  // `count` elements of one row, a block at a time, which stays in the first cache as each holder is added.
  const auto reduce_row = [&](int64_t from_at, std::byte* result, int64_t count, const ResultWriter& writer) {
    alignas(64) std::byte block[kBlockBytes];
    for (int64_t length = 0; count > 0;
         count -= length, from_at += length, result += length * element_bytes_) {
      length = std::min(count, block_length(result, element_bytes_));
      const auto source = [&](int holder) {
        return static_cast<const std::byte*>(buffers[holder]) + from_at * element_bytes_;
      };
      std::byte* totals = writer.streams() ? block : result;
      if (is_half(dtype_)) {
        combine_in_f32(combine_, dtype_, holders, source, totals, length);
      } else {
        combine_(source(holders[0]), source(holders[1]), totals, length);
        for (const int holder : holders.subspan(2)) combine_(totals, source(holder), totals, length);
      }
      if (writer.streams()) writer.copy(result, block, length * element_bytes_);
    }
  };
  pool.run_ranges(rows_ * row_length_, kElementsPerThread, [&](int64_t begin, int64_t end) {
    const ResultWriter writer(rows_ * row_length_ * element_bytes_);
    for (int64_t at = begin, count = 0; at < end; at += count) {
      const int64_t column = at % row_length_;
      count = std::min(row_length_ - column, end - at);
      int64_t from_at = from_offset_ + column;
      int64_t to_at = to_offset_ + column;
      int64_t row = at / row_length_;
      for (const Dim& dim : outer_) {
        from_at += row % dim.count * dim.from_stride;
        to_at += row % dim.count * dim.to_stride;
        row /= dim.count;
      }
      reduce_row(from_at, static_cast<std::byte*>(to) + to_at * element_bytes_, count, writer);
    }
  });
}

}  // namespace pirogue::cpu
