// Vectors of integers, and the loads and stores of narrow types. A lane has 32 bits, which some operations
// take as two or four smaller numbers. With kDots, they use AVX-512's instructions for dot products.

#if PIROGUE_INTEGER_VECTORS

using IntTag = hn::RebindToSigned<Tag>;
using IntVec = hn::Vec<IntTag>;
template <class T>
using LanesOf = hn::Rebind<T, Tag>;

template <class T>
HWY_INLINE auto load_lanes(const void* from) {
  return hn::LoadU(LanesOf<T>(), static_cast<const T*>(from));
}

HWY_INLINE Vec load_bf16(const void* from) { return hn::PromoteTo(Tag(), load_lanes<hwy::bfloat16_t>(from)); }
HWY_INLINE Vec load_f16(const void* from) { return hn::PromoteTo(Tag(), load_lanes<hwy::float16_t>(from)); }
HWY_INLINE void store_f16(Vec x, void* to) {
  hn::StoreU(hn::DemoteTo(LanesOf<hwy::float16_t>(), x), LanesOf<hwy::float16_t>(),
             static_cast<hwy::float16_t*>(to));
}

// A byte to each lane.
template <class Byte>
HWY_INLINE IntVec load_bytes(const void* from) {
  return hn::PromoteTo(IntTag(), load_lanes<Byte>(from));
}
// Two signed bytes to each lane, as 16 bits each.
HWY_INLINE IntVec load_byte_pairs(const void* from) {
  const hn::Repartition<int16_t, Tag> pairs;
  return hn::BitCast(IntTag(), hn::PromoteTo(pairs, hn::LoadU(hn::Rebind<int8_t, decltype(pairs)>(),
                                                              static_cast<const int8_t*>(from))));
}
HWY_INLINE IntVec splat_int(int32_t value) { return hn::Set(IntTag(), value); }
// Of each of four bytes to a lane, field `index` of those that have kBits.
template <int kBits>
HWY_INLINE IntVec load_fields(const void* from, int index) {
  const IntVec bytes = load_lanes<int32_t>(from);
  return hn::And(index > 0 ? hn::ShiftRightSame(bytes, index * kBits) : bytes,
                 splat_int(0x01010101 * ((1 << kBits) - 1)));
}

HWY_INLINE Vec as_floats(IntVec x) { return hn::ConvertTo(Tag(), x); }
HWY_INLINE Vec block_scales(IntVec codes) {
  return hn::BitCast(Tag(), hn::ShiftLeft<kBlockScaleShift>(codes) + splat_int(kBlockScaleBias));
}
// Of floats that are whole numbers, and fit.
template <class Int>
HWY_INLINE void store_ints(Vec x, Int* to) {
  hn::StoreU(hn::DemoteTo(LanesOf<Int>(), hn::NearestInt(x)), LanesOf<Int>(), to);
}

#if PIROGUE_X86_VECTORS

// Highway 1.0.3 lacks the instructions on bytes. The order is fixed, as in `add_product`.
template <bool kDots>
HWY_INLINE void add_pair_products(IntVec& sum, IntVec a, IntVec b) {
  auto raw = sum.raw, products = a.raw;
  if constexpr (kDots) asm volatile("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  if constexpr (!kDots)
    asm volatile("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0"
                 : "+v"(raw), "=&v"(products)
                 : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
}

// Of four unsigned bytes and four signed ones. Without kDots a lane holds two sums, of 16 bits each.
template <bool kDots>
HWY_INLINE void add_quad_products(IntVec& sum, IntVec unsigned_bytes, IntVec signed_bytes) {
  auto raw = sum.raw, products = raw;
  if constexpr (kDots)
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
  if constexpr (!kDots)
    asm volatile("vpmaddubsw %3, %2, %1\n vpaddw %1, %0, %0"
                 : "+v"(raw), "=&v"(products)
                 : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
  sum.raw = raw;
}

template <bool kDots>
HWY_INLINE IntVec total_of_quad_products(IntVec sums) {
  if constexpr (kDots) return sums;
  const hn::Repartition<int16_t, Tag> pairs;
  IntVec unused = splat_int(0);
  return hn::ReorderWidenMulAccumulate(IntTag(), hn::BitCast(pairs, sums), hn::Set(pairs, 1), splat_int(0),
                                       unused);
}

#else

// The signed numbers in the low and the high half of each lane.
template <class Lanes>
HWY_INLINE auto halves_of(Lanes x) {
  constexpr int kBits = 4 * sizeof(hn::TFromV<Lanes>);
  return std::array{hn::ShiftRight<kBits>(hn::ShiftLeft<kBits>(x)), hn::ShiftRight<kBits>(x)};
}

template <bool kDots>
HWY_INLINE void add_pair_products(IntVec& sum, IntVec a, IntVec b) {
  const auto left = halves_of(a), right = halves_of(b);
  sum = sum + left[0] * right[0] + left[1] * right[1];
}

// As on x86 without kDots. The unsigned bytes are under 128.
template <bool kDots>
HWY_INLINE void add_quad_products(IntVec& sum, IntVec unsigned_bytes, IntVec signed_bytes) {
  const hn::Repartition<int16_t, Tag> pairs;
  const auto left = halves_of(hn::BitCast(pairs, unsigned_bytes)),
             right = halves_of(hn::BitCast(pairs, signed_bytes));
  sum = hn::BitCast(IntTag(), hn::BitCast(pairs, sum) + left[0] * right[0] + left[1] * right[1]);
}

template <bool kDots>
HWY_INLINE IntVec total_of_quad_products(IntVec sums) {
  const auto halves = halves_of(sums);
  return halves[0] + halves[1];
}

#endif

#else

// The same in plain loops, for the compiler to do with what it can.
struct IntVec {
  int32_t lanes[kLanes];
};

template <class T>
HWY_INLINE T element_at(const void* from, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(from) + index * sizeof(T), sizeof(T));
  return value;
}

template <class Lane>
HWY_INLINE Vec floats_from(const Lane& lane) {
  float lanes[kLanes];
  for (int i = 0; i < kLanes; ++i) lanes[i] = lane(i);
  return load(lanes);
}

template <class Lane>
HWY_INLINE IntVec ints_from(const Lane& lane) {
  IntVec x;
  for (int i = 0; i < kLanes; ++i) x.lanes[i] = static_cast<int32_t>(lane(i));
  return x;
}

HWY_INLINE Vec load_bf16(const void* from) {
  return floats_from(
      [&](int i) { return std::bit_cast<float>(uint32_t{element_at<uint16_t>(from, i)} << 16); });
}
HWY_INLINE Vec load_f16(const void* from) {
  return floats_from([&](int i) { return static_cast<float>(element_at<Half>(from, i)); });
}
HWY_INLINE void store_f16(Vec x, void* to) {
  float lanes[kLanes];
  store(x, lanes);
  convert_elements(lanes, DType::F32, to, DType::F16, kLanes);
}

template <class Byte>
HWY_INLINE IntVec load_bytes(const void* from) {
  return ints_from([&](int i) { return element_at<Byte>(from, i); });
}
HWY_INLINE IntVec load_byte_pairs(const void* from) {
  int16_t pairs[2 * kLanes];
  for (int i = 0; i < 2 * kLanes; ++i)
    pairs[i] = element_at<int8_t>(from, i);  // NOLINT(bugprone-signed-char-misuse)
  return std::bit_cast<IntVec>(pairs);
}
HWY_INLINE IntVec splat_int(int32_t value) {
  return ints_from([&](int) { return value; });
}
template <int kBits>
HWY_INLINE IntVec load_fields(const void* from, int index) {
  return ints_from([&](int i) {
    return element_at<uint32_t>(from, i) >> index * kBits & 0x01010101 * ((1 << kBits) - 1);
  });
}

HWY_INLINE Vec as_floats(IntVec x) {
  return floats_from([&](int i) { return static_cast<float>(x.lanes[i]); });
}
HWY_INLINE Vec block_scales(IntVec codes) {
  return floats_from(
      [&](int i) { return std::bit_cast<float>((codes.lanes[i] << kBlockScaleShift) + kBlockScaleBias); });
}
template <class Int>
HWY_INLINE void store_ints(Vec x, Int* to) {
  float lanes[kLanes];
  store(x, lanes);
  for (int i = 0; i < kLanes; ++i) to[i] = static_cast<Int>(lanes[i]);
}

template <class A, class B>
HWY_INLINE void add_lane_products(IntVec& sum, const IntVec& a, const IntVec& b) {
  constexpr int kEach = 4 / sizeof(A);
  for (int i = 0; i < kLanes; ++i) {
    for (int at = i * kEach; at < (i + 1) * kEach; ++at)
      sum.lanes[i] += element_at<A>(&a, at) * element_at<B>(&b, at);
  }
}
template <bool kDots>
HWY_INLINE void add_pair_products(IntVec& sum, IntVec a, IntVec b) {
  add_lane_products<int16_t, int16_t>(sum, a, b);
}
template <bool kDots>
HWY_INLINE void add_quad_products(IntVec& sum, IntVec unsigned_bytes, IntVec signed_bytes) {
  add_lane_products<uint8_t, int8_t>(sum, unsigned_bytes, signed_bytes);
}
template <bool kDots>
HWY_INLINE IntVec total_of_quad_products(IntVec sums) {
  return sums;
}

#endif

// Of f32, f16, bf16 or i8.
template <DType kType>
HWY_INLINE Vec load_as_floats(const void* from) {
  if constexpr (kType == DType::BF16) return load_bf16(from);
  if constexpr (kType == DType::F16) return load_f16(from);
  if constexpr (kType == DType::I8) return as_floats(load_bytes<int8_t>(from));
  return load(static_cast<const float*>(from));
}

constexpr int64_t bytes_of(DType type) { return type == DType::F32 ? 4 : type == DType::I8 ? 1 : 2; }

template <DType kType>
HWY_INLINE Vec load_as_floats_up_to(const void* from, int64_t count) {
  if (count >= kLanes) return load_as_floats<kType>(from);
  float padded[kLanes] = {};
  std::memcpy(padded, from, count * bytes_of(kType));
  return load_as_floats<kType>(padded);
}
