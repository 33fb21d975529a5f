// The vector type and the few operations that the loops use, on Highway. The tests put a 16-lane type of
// plain arrays in its place, to run the AVX-512 tiles on any CPU.
//
// The files of this folder are included inside a namespace, once for each instruction set, so they have no
// include guards.

#undef PIROGUE_X86_VECTORS
#define PIROGUE_X86_VECTORS (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
#undef PIROGUE_INTEGER_VECTORS
#define PIROGUE_INTEGER_VECTORS \
  (PIROGUE_X86_VECTORS || (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128))

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());
constexpr int kRegisters = kLanes >= 16 || HWY_ARCH_ARM_A64 ? 32 : 16;

HWY_INLINE Vec splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, Tag(), to); }
// Past the cache, where the processor can. `to` is aligned to a vector.
HWY_INLINE void store_streamed(Vec value, float* to) { hn::Stream(value, Tag(), to); }

// Reads `count` floats, fewer than kLanes, and zeroes the other lanes.
HWY_INLINE Vec load_first(const float* from, int64_t count) {
#if PIROGUE_X86_VECTORS
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#else
  float lanes[kLanes] = {};
  for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] = lane < count ? from[lane] : 0;
  return load(lanes);
#endif
}

HWY_INLINE void store_first(Vec value, float* to, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(Tag(), count), Tag(), to);
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
  // AVX2 has a masked store, but it is very slow on AMD.
  const hn::Half<Tag> four;
  auto rest = hn::LowerHalf(four, value);
  if ((count & 4) != 0) {
    hn::StoreU(rest, four, to);
    rest = hn::UpperHalf(four, value);
    to += 4;
  }
  if ((count & 2) != 0) {
    hn::StoreU(hn::LowerHalf(rest), hn::Half<hn::Half<Tag> >(), to);
    rest = hn::Shuffle1032(rest);
    to += 2;
  }
  if ((count & 1) != 0) *to = hn::GetLane(rest);
#else
  float lanes[kLanes];
  store(value, lanes);
  int64_t done = 0;
#pragma GCC unroll 4
  for (int64_t piece = kLanes / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    __builtin_memcpy(to + done, lanes + done, piece * sizeof(float));
    done += piece;
  }
#endif
}

HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec c) { return hn::MulAdd(a, b, c); }

// sum += a * b, in place and in order. Left free, GCC shuffles the sums of an unrolled tile until they spill.
HWY_INLINE void add_product(Vec& sum, Vec a, Vec b) {
#if PIROGUE_X86_VECTORS && HWY_COMPILER_GCC_ACTUAL
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
#else
  sum = multiply_add(a, b, sum);
#endif
}

HWY_INLINE Vec absolute(Vec x) { return hn::Abs(x); }
HWY_INLINE Vec square_root(Vec x) { return hn::Sqrt(x); }
// a < b ? yes : no
HWY_INLINE Vec if_less(Vec a, Vec b, Vec yes, Vec no) { return hn::IfThenElse(hn::Lt(a, b), yes, no); }
HWY_INLINE Vec if_nan(Vec x, Vec yes, Vec no) { return hn::IfThenElse(hn::Eq(x, x), no, yes); }

// Both give `x` when either argument is NaN, as the x86 instructions give their second operand.
#if PIROGUE_X86_VECTORS
HWY_INLINE Vec at_least(Vec x, Vec bound) { return hn::Max(bound, x); }
HWY_INLINE Vec at_most(Vec x, Vec bound) { return hn::Min(bound, x); }
#else
HWY_INLINE Vec at_least(Vec x, Vec bound) { return if_less(x, bound, bound, x); }
HWY_INLINE Vec at_most(Vec x, Vec bound) { return if_less(bound, x, bound, x); }
#endif

HWY_INLINE float sum_of_lanes(Vec x) { return hn::GetLane(hn::SumOfLanes(Tag(), x)); }
HWY_INLINE float max_of_lanes(Vec x) { return hn::GetLane(hn::MaxOfLanes(Tag(), x)); }

// The float whose exponent field is the low bits of `x`.
HWY_INLINE Vec low_bits_as_exponent(Vec x) {
  return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), x)));
}

// For a positive x: its exponent field, and x with that field set as in 1.
HWY_INLINE Vec exponent_field(Vec x) {
  return hn::ConvertTo(Tag(), hn::ShiftRight<23>(hn::BitCast(hn::RebindToSigned<Tag>(), x)));
}
HWY_INLINE Vec significand(Vec x) {
  return hn::Or(hn::AndNot(splat(std::numeric_limits<float>::infinity()), x), splat(1));
}

HWY_INLINE void transpose_4x4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) to[i % 4 * to_stride + i / 4] = from[i / 4 * from_stride + i % 4];
#else
  const hn::FixedTag<float, 4> quad;
  const auto row0 = hn::LoadU(quad, from);
  const auto row1 = hn::LoadU(quad, from + from_stride);
  const auto row2 = hn::LoadU(quad, from + 2 * from_stride);
  const auto row3 = hn::LoadU(quad, from + 3 * from_stride);
  const auto left_even = hn::InterleaveLower(quad, row0, row2);
  const auto left_odd = hn::InterleaveLower(quad, row1, row3);
  const auto right_even = hn::InterleaveUpper(quad, row0, row2);
  const auto right_odd = hn::InterleaveUpper(quad, row1, row3);
  hn::StoreU(hn::InterleaveLower(quad, left_even, left_odd), quad, to);
  hn::StoreU(hn::InterleaveUpper(quad, left_even, left_odd), quad, to + to_stride);
  hn::StoreU(hn::InterleaveLower(quad, right_even, right_odd), quad, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(quad, right_even, right_odd), quad, to + 3 * to_stride);
#endif
}
