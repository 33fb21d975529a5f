#include "ir/host_tensor.h"

#include <sys/mman.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "ir/support/alignment.h"
#include "ir/support/error.h"
#include "ir/support/host_memory.h"

namespace pirogue {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;

template <class T>
constexpr bool kIsComplex = std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;
template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

template <class To, class From>
To convert_one(From value) {
  if constexpr (kIsHalf<From>) {
    return convert_one<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (kIsComplex<From>) {
    if constexpr (kIsComplex<To>) {
      return To(value);
    } else {
      return convert_one<To>(value.real());
    }
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    // C++ leaves a value out of range undefined; this is what x86 gives, and so what Paddle does.
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr Wide lowest = std::numeric_limits<Wide>::min();
    const bool fits = value >= static_cast<From>(lowest) && value < -static_cast<From>(lowest);
    return static_cast<To>(fits ? static_cast<Wide>(value) : lowest);
  } else {
    return static_cast<To>(value);
  }
}

template <class Visit>
void with_element_type(DType dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case DType::F32: return visit(float{});
    case DType::F64: return visit(double{});
    case DType::F16: return visit(Half{});
    case DType::BF16: return visit(BFloat16{});
    case DType::I64: return visit(int64_t{});
    case DType::I32: return visit(int32_t{});
    case DType::I16: return visit(int16_t{});
    case DType::I8: return visit(int8_t{});
    case DType::U8: return visit(uint8_t{});
    case DType::Bool: return visit(bool{});
    case DType::C64: return visit(std::complex<float>{});
    case DType::C128: return visit(std::complex<double>{});
  }
  // clang-format on
}

template <class From, class To>
void convert_all(const std::byte* from, std::byte* to, int64_t count) {
  // A file may hold any byte where a bool belongs.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  for (int64_t i = 0; i < count; ++i) {
    Stored stored;
    std::memcpy(static_cast<void*>(&stored), from + i * sizeof(From), sizeof(From));
    const To result = convert_one<To>(static_cast<From>(stored));
    std::memcpy(to + i * sizeof(To), &result, sizeof(To));
  }
}

}  // namespace

std::shared_ptr<void> allocate_bytes(size_t bytes) {
  const size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  const int64_t rounded = whole_cache_lines(std::max<int64_t>(static_cast<int64_t>(bytes), 1));
  require_memory(rounded, "a tensor");
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, rounded) != 0)
    fail_run("out of memory: cannot allocate {} bytes", bytes);
  // Only advice: a kernel without huge pages refuses it, and nothing is lost.
  if (alignment == kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {memory, [](void* block) { std::free(block); }};
}

Tensor uninitialized_tensor(DType dtype, Shape shape) {
  const std::shared_ptr<void> memory =
      allocate_bytes(std::max<int64_t>(element_count(shape), 0) * byte_size(dtype));
  return Tensor::wrap(dtype, std::move(shape), memory.get(), memory);
}

Tensor clone(const Tensor& tensor) {
  if (tensor.is_list()) {
    std::vector<Tensor> items;
    for (const Tensor& item : tensor.items()) items.push_back(clone(item));
    return Tensor::list(tensor.dtype(), std::move(items));
  }
  Tensor copy = uninitialized_tensor(tensor.dtype(), tensor.shape());
  if (tensor.size() > 0) std::memcpy(copy.data(), tensor.data(), tensor.byte_size());
  if (!tensor.is_selected_rows()) return copy.with_lod(tensor.lod());
  return Tensor::selected_rows(copy, {tensor.rows().begin(), tensor.rows().end()}, tensor.height());
}

Half::Half(float value) {
  const uint16_t sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) {
    bits = sign | 0x7e00;
  } else if (magnitude >= 65520.0F) {
    bits = sign | 0x7c00;
  } else if (magnitude < 0x1p-14F) {
    bits = sign | static_cast<uint16_t>(std::nearbyint(magnitude * 0x1p24F));
  } else {
    uint32_t wide = std::bit_cast<uint32_t>(magnitude) - ((127U - 15U) << 23);
    wide += 0xfff + ((wide >> 13) & 1);  // to nearest, ties to even
    bits = sign | static_cast<uint16_t>(wide >> 13);
  }
}

Half::operator float() const {
  const uint32_t exponent = (bits >> 10) & 0x1f;
  const uint32_t fraction = bits & 0x3ff;
  const uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent + 127 - 15;
  const float magnitude = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                                        : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  bits = static_cast<uint16_t>(std::isnan(value) ? (wide >> 16) | 0x40
                                                 : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16);
}

BFloat16::operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

void convert_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count) {
  if (count == 0) return;
  if (from_type == to_type) {
    std::memmove(to, from, count * byte_size(to_type));
    return;
  }
  with_element_type(from_type, [&](auto source) {
    with_element_type(to_type, [&](auto target) {
      convert_all<decltype(source), decltype(target)>(static_cast<const std::byte*>(from),
                                                      static_cast<std::byte*>(to), count);
    });
  });
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result = uninitialized_tensor(dtype, tensor.shape());
  convert_elements(tensor.data(), tensor.dtype(), result.data(), dtype, tensor.size());
  if (!tensor.is_selected_rows()) return result.with_lod(tensor.lod());
  return Tensor::selected_rows(result, {tensor.rows().begin(), tensor.rows().end()}, tensor.height());
}

std::vector<int64_t> to_ints(const Tensor& tensor) {
  std::vector<int64_t> numbers(tensor.size());
  convert_elements(tensor.data(), tensor.dtype(), numbers.data(), DType::I64, tensor.size());
  return numbers;
}

std::vector<double> to_doubles(const Tensor& tensor) {
  std::vector<double> numbers(tensor.size());
  convert_elements(tensor.data(), tensor.dtype(), numbers.data(), DType::F64, tensor.size());
  return numbers;
}

}  // namespace pirogue
