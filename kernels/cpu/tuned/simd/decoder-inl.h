// The loops of a decoder's layer, apart from its products.

HWY_FLATTEN void rms_norm(const float* x, const float* scale, float epsilon, int64_t count, float* y) {
  const float squares = sum_along(count, [&](int64_t at, int64_t lanes) {
    const Vec value = load_up_to(x + at, lanes);
    return value * value;
  });
  const Vec inverse = splat(1 / std::sqrt(squares / static_cast<float>(count) + epsilon));
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    const Vec unit = load_up_to(x + at, lanes) * inverse;
    store_up_to(scale != nullptr ? unit * load_up_to(scale + at, lanes) : unit, y + at, lanes);
  });
}

HWY_FLATTEN void rotate(const float* x, const float* cosines, const float* sines, float sign, int64_t half,
                        float* y) {
  for_each_vector(half, [&](int64_t at, int64_t lanes) {
    const auto part = [&](const float* row, int64_t offset) { return load_up_to(row + offset + at, lanes); };
    const Vec first = part(x, 0), second = part(x, half);
    store_up_to(multiply_add(first, part(cosines, 0), second * splat(sign) * part(sines, 0)), y + at, lanes);
    store_up_to(multiply_add(second, part(cosines, half), first * part(sines, half)), y + half + at, lanes);
  });
}

// So many heads share each load of a key or a value.
constexpr int kSharingHeads = kRegisters == 32 ? 4 : 3;

template <DType kType, int kHeads>
HWY_INLINE void score_keys(const KeyStretch& part, int64_t head, int64_t key_head) {
  const int64_t depth = part.depth, stride = part.key_heads * depth * bytes_of(kType);
  const int64_t start = key_head * depth * bytes_of(kType);
  const auto *keys = static_cast<const char*>(part.keys) + start,
             *values = static_cast<const char*>(part.values) + start;
  const float* queries = part.queries + head * depth;
  for (int64_t key = 0; key < part.count; ++key, keys += stride, values += stride) {
    Sums<kHeads, 1> sums;
    sums.start({}, 0, kLanes);
    for (int64_t line = 0; line < depth * bytes_of(kType); line += 64) {
      __builtin_prefetch(keys + kRowsAhead * stride + line);
      __builtin_prefetch(values + line, 0, 2);
    }
    for_each_vector(depth, [&](int64_t at, int64_t lanes) {
      const Vec term = load_as_floats_up_to<kType>(keys + at * bytes_of(kType), lanes);
#pragma GCC unroll 4
      for (int h = 0; h < kHeads; ++h)
        sums.at[h][0] = multiply_add(load_up_to(queries + h * depth + at, lanes), term, sums.at[h][0]);
    });
#pragma GCC unroll 4
    for (int h = 0; h < kHeads; ++h) {
      // Scores that are all -infinity must not make NaN of a stretch that counts for nothing.
      part.scores[h * part.count + key] =
          std::max(part.scale * sum_of_lanes(sums.at[h][0]), std::numeric_limits<float>::lowest());
    }
  }
}

// `lanes` is that of the last vector.
template <DType kType, int kHeads, int kVectors>
HWY_INLINE void weigh_values(const KeyStretch& part, int64_t head, int64_t key_head, int64_t at,
                             int64_t lanes) {
  const char* values = static_cast<const char*>(part.values) + (key_head * part.depth + at) * bytes_of(kType);
  Sums<kHeads, kVectors> sums;
  sums.start({}, 0, kLanes);
  for (int64_t key = 0; key < part.count; ++key, values += part.key_heads * part.depth * bytes_of(kType)) {
    Vec weights[kHeads];
#pragma GCC unroll 4
    for (int h = 0; h < kHeads; ++h) weights[h] = splat(part.scores[h * part.count + key]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Vec term = load_as_floats_up_to<kType>(values + v * kLanes * bytes_of(kType), lanes);
#pragma GCC unroll 4
      for (int h = 0; h < kHeads; ++h) add_product(sums.at[h][v], weights[h], term);
    }
  }
#pragma GCC unroll 4
  for (int h = 0; h < kHeads; ++h) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      store_up_to(sums.at[h][v], part.out + (head + h) * part.depth + at + v * kLanes, lanes);
  }
}

template <DType kType, int kHeads = kSharingHeads>
HWY_INLINE void attend_with_heads(const KeyStretch& part, Range heads, int64_t key_head) {
  for (; heads.size() >= kHeads; heads.begin += kHeads) {
    score_keys<kType, kHeads>(part, heads.begin, key_head);
    for (int h = 0; h < kHeads; ++h)
      part.totals[heads.begin + h] =
          softmax(part.scores + h * part.count, 1, part.count, part.scores + h * part.count);
    int64_t at = 0;
    for (; at + 4 * kLanes <= part.depth; at += 4 * kLanes)
      weigh_values<kType, kHeads, 4>(part, heads.begin, key_head, at, kLanes);
    for (; at < part.depth; at += kLanes)
      weigh_values<kType, kHeads, 1>(part, heads.begin, key_head, at, part.depth - at);
  }
  if constexpr (kHeads > 1) attend_with_heads<kType, kHeads - 1>(part, heads, key_head);
}

template <DType kType>
HWY_NOINLINE void attend_to_stretch_of(const KeyStretch& part) {
  const int64_t group = part.heads / part.key_heads;
  for (int64_t key_head = 0; key_head < part.key_heads; ++key_head)
    attend_with_heads<kType>(part, {key_head * group, (key_head + 1) * group}, key_head);
}

void attend_to_stretch(const KeyStretch& part) {
  (part.type == DType::F32   ? attend_to_stretch_of<DType::F32>
   : part.type == DType::F16 ? attend_to_stretch_of<DType::F16>
                             : attend_to_stretch_of<DType::BF16>)(part);
}
