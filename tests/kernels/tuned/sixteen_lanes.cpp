// The tuned loops compiled for a vector of 16 plain floats, so that the tiles and ragged ends that AVX-512
// uses are tested on CPUs that lack it.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "tests/kernels/tuned/cases.h"

#define HWY_INLINE inline
#define HWY_NOINLINE
#define HWY_FLATTEN
#define HWY_ATTR
#define PIROGUE_INTEGER_VECTORS 0

namespace pirogue::cpu::tuned {
namespace {

constexpr int64_t kLanes = 16;
constexpr int kRegisters = 32;
struct Vec {
  float lanes[kLanes];
};

template <class Lane>
Vec each(const Lane& lane) {
  Vec result;
  for (int i = 0; i < kLanes; ++i) result.lanes[i] = lane(i);
  return result;
}

// clang-format off
Vec operator+(Vec a, Vec b) { return each([&](int i) { return a.lanes[i] + b.lanes[i]; }); }
Vec operator-(Vec a, Vec b) { return each([&](int i) { return a.lanes[i] - b.lanes[i]; }); }
Vec operator*(Vec a, Vec b) { return each([&](int i) { return a.lanes[i] * b.lanes[i]; }); }
Vec operator/(Vec a, Vec b) { return each([&](int i) { return a.lanes[i] / b.lanes[i]; }); }
Vec splat(float value) { return each([&](int) { return value; }); }
Vec absolute(Vec x) { return each([&](int i) { return std::abs(x.lanes[i]); }); }
Vec square_root(Vec x) { return each([&](int i) { return std::sqrt(x.lanes[i]); }); }
Vec load_first(const float* from, int64_t count) { return each([&](int i) { return i < count ? from[i] : 0; }); }
// clang-format on
Vec load(const float* from) { return load_first(from, kLanes); }
void store_first(Vec value, float* to, int64_t count) { std::copy_n(value.lanes, count, to); }
void store(Vec value, float* to) { store_first(value, to, kLanes); }
void store_streamed(Vec value, float* to) { store(value, to); }

Vec multiply_add(Vec a, Vec b, Vec c) {
  for (int i = 0; i < kLanes; ++i) c.lanes[i] += a.lanes[i] * b.lanes[i];
  return c;
}

void add_product(Vec& sum, Vec a, Vec b) { sum = multiply_add(a, b, sum); }

Vec if_less(Vec a, Vec b, Vec yes, Vec no) {
  return each([&](int i) { return a.lanes[i] < b.lanes[i] ? yes.lanes[i] : no.lanes[i]; });
}

Vec if_nan(Vec x, Vec yes, Vec no) {
  return each([&](int i) { return std::isnan(x.lanes[i]) ? yes.lanes[i] : no.lanes[i]; });
}

Vec at_least(Vec x, Vec bound) { return if_less(x, bound, bound, x); }
Vec at_most(Vec x, Vec bound) { return if_less(bound, x, bound, x); }
float sum_of_lanes(Vec x) { return std::accumulate(x.lanes, x.lanes + kLanes, 0.F); }
float max_of_lanes(Vec x) { return *std::max_element(x.lanes, x.lanes + kLanes); }

Vec low_bits_as_exponent(Vec x) {
  uint32_t bits[kLanes];
  std::memcpy(bits, x.lanes, sizeof(bits));
  for (uint32_t& lane : bits) lane <<= 23;
  std::memcpy(x.lanes, bits, sizeof(bits));
  return x;
}

Vec exponent_field(Vec x) {
  return each([&](int i) { return static_cast<float>(std::bit_cast<int32_t>(x.lanes[i]) >> 23); });
}

Vec significand(Vec x) {
  return each([&](int i) {
    return std::bit_cast<float>((std::bit_cast<uint32_t>(x.lanes[i]) & 0x807FFFFF) | 0x3F800000);
  });
}

void transpose_4x4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  for (int i = 0; i < 16; ++i) to[i % 4 * to_stride + i / 4] = from[i / 4 * from_stride + i % 4];
}

#include "ir/host_tensor.h"
#include "kernels/cpu/tuned/simd/loops-inl.h"

}  // namespace

const VectorKernels& sixteen_lane_kernels() {
  static const VectorKernels named = [] {
    VectorKernels kernels = kLoops;
    kernels.name = "sixteen plain lanes";
    return kernels;
  }();
  return named;
}

}  // namespace pirogue::cpu::tuned
