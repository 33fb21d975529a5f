// Conversions between element types. The common pairs have kernels of their own, and one serves all the rest.

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/elementwise/convert.h"

namespace pirogue::cuda {
namespace {

// Any element, exactly.
struct Number {
  double re;
  double im;
  int64_t integer;
  bool is_integer;
};

__device__ __forceinline__ Number read_number(const void* data, DType dtype, int64_t at) {
  const auto real = [](double re, double im = 0) { return Number{re, im, 0, false}; };
  const auto whole = [](int64_t value) { return Number{static_cast<double>(value), 0, value, true}; };
  // clang-format off
  switch (dtype) {
    case DType::F32: return real(static_cast<const float*>(data)[at]);
    case DType::F64: return real(static_cast<const double*>(data)[at]);
    case DType::F16: return real(widen(static_cast<const F16*>(data)[at]));
    case DType::BF16: return real(widen(static_cast<const BF16*>(data)[at]));
    case DType::C64: return real(static_cast<const C64*>(data)[at].re, static_cast<const C64*>(data)[at].im);
    case DType::C128: return real(static_cast<const C128*>(data)[at].re, static_cast<const C128*>(data)[at].im);
    case DType::I64: return whole(static_cast<const int64_t*>(data)[at]);
    case DType::I32: return whole(static_cast<const int32_t*>(data)[at]);
    case DType::I16: return whole(static_cast<const int16_t*>(data)[at]);
    case DType::I8: return whole(static_cast<const int8_t*>(data)[at]);
    case DType::U8: return whole(static_cast<const uint8_t*>(data)[at]);
    default: return whole(static_cast<const uint8_t*>(data)[at] != 0 ? 1 : 0);
  }
  // clang-format on
}

// A GPU would saturate a float that is out of range. This gives what x86 does, as the CPU kernels do.
template <class T>
__device__ __forceinline__ T as_integer(const Number& number) {
  if (number.is_integer) return static_cast<T>(number.integer);
  constexpr int64_t kLowest = sizeof(T) == 8 ? INT64_MIN : INT32_MIN;
  const bool fits = number.re >= static_cast<double>(kLowest) && number.re < -static_cast<double>(kLowest);
  return static_cast<T>(fits ? static_cast<int64_t>(number.re) : kLowest);
}

__device__ __forceinline__ void write_number(void* data, DType dtype, int64_t at, const Number& number) {
  const auto single = [&] {
    return number.is_integer ? static_cast<float>(number.integer) : static_cast<float>(number.re);
  };
  // clang-format off
  switch (dtype) {
    case DType::F32: static_cast<float*>(data)[at] = single(); break;
    case DType::F64: static_cast<double*>(data)[at] = number.re; break;
    case DType::F16: static_cast<F16*>(data)[at] = narrow<F16>(single()); break;
    case DType::BF16: static_cast<BF16*>(data)[at] = narrow<BF16>(single()); break;
    case DType::C64: static_cast<C64*>(data)[at] = {single(), static_cast<float>(number.im)}; break;
    case DType::C128: static_cast<C128*>(data)[at] = {number.re, number.im}; break;
    case DType::I64: static_cast<int64_t*>(data)[at] = as_integer<int64_t>(number); break;
    case DType::I32: static_cast<int32_t*>(data)[at] = as_integer<int32_t>(number); break;
    case DType::I16: static_cast<int16_t*>(data)[at] = as_integer<int16_t>(number); break;
    case DType::I8:
    case DType::U8: static_cast<uint8_t*>(data)[at] = as_integer<uint8_t>(number); break;
    default: static_cast<uint8_t*>(data)[at] = number.re != 0 || number.im != 0 ? 1 : 0;
  }
  // clang-format on
}

__global__ void __launch_bounds__(kBlock)
    convert_any(const void* from, DType from_type, void* to, DType to_type, int64_t count) {
  await_earlier_kernels();
  const int64_t at = thread_number();
  if (at < count) write_number(to, to_type, at, read_number(from, from_type, at));
}

template <class From, class To, int kWidth>
__global__ void __launch_bounds__(kBlock) convert_packets(const From* from, To* to, int64_t count) {
  const auto convert = [](From value) { return narrow<To>(static_cast<Wide<To>>(widen(value))); };
  await_earlier_kernels();
  move_items(
      blockIdx.x, count / kWidth, [&](int64_t item) { return load_bits<kWidth>(from + item * kWidth); },
      [&](int64_t item, const Bits<sizeof(From) * kWidth>& bits) {
        const Packet<From, kWidth> loaded = packet_of<From, kWidth>(bits);
        Packet<To, kWidth> converted;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) converted[i] = convert(loaded[i]);
        store_packet(to + item * kWidth, converted);
      });
  const int64_t left_over = count / kWidth * kWidth + thread_number();
  if (left_over < count) to[left_over] = convert(from[left_over]);
}

template <class From, class To>
void launch_packets(const void* from, void* to, int64_t count, cudaStream_t stream) {
  constexpr int kWidth = sizeof(From) > sizeof(To) ? kPacketSize<From> : kPacketSize<To>;
  launch_early(convert_packets<From, To, kWidth>, {blocks_for_items(divide_up(count, kWidth))}, stream,
               static_cast<const From*>(from), static_cast<To*>(to), count);
}

struct CommonPair {
  DType from;
  DType to;
  void (*launch)(const void* from, void* to, int64_t count, cudaStream_t stream);
};

constexpr CommonPair kCommonPairs[] = {
    {DType::F32, DType::F16, launch_packets<float, F16>},
    {DType::F16, DType::F32, launch_packets<F16, float>},
    {DType::F32, DType::BF16, launch_packets<float, BF16>},
    {DType::BF16, DType::F32, launch_packets<BF16, float>},
    {DType::F32, DType::F64, launch_packets<float, double>},
    {DType::F64, DType::F32, launch_packets<double, float>},
    {DType::I32, DType::I64, launch_packets<int32_t, int64_t>},
    {DType::I64, DType::I32, launch_packets<int64_t, int32_t>},
    {DType::U8, DType::F32, launch_packets<uint8_t, float>},
};

}  // namespace

void convert_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count,
                      cudaStream_t stream) {
  for (const CommonPair& pair : kCommonPairs) {
    if (pair.from == from_type && pair.to == to_type && are_aligned(16, from, to))
      return pair.launch(from, to, count, stream);
  }
  launch_early(convert_any, thread_each(count), stream, from, from_type, to, to_type, count);
}

}  // namespace pirogue::cuda
