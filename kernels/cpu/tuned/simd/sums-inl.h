// A block of results in registers, from its bias to its store.

// The sums stay in registers only if every loop over them is unrolled. Only the last vector of a row can be
// ragged: it has `lanes` lanes. `column` is that of the block's first result.
template <int kRows, int kVectors>
struct Sums {
  Vec at[kRows][kVectors];

  HWY_INLINE void start(const Epilogue& epilogue, int64_t column, int64_t lanes) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias = epilogue.bias ? vector_of(epilogue.bias + column, v, lanes) : splat(0);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) at[r][v] = bias;
    }
  }

  // Applies the rest of the epilogue, and stores the first `rows` rows, `stride` apart from result[offset]
  // on.
  HWY_INLINE void finish(const Epilogue& epilogue, int64_t column, int64_t lanes, int64_t rows, float* result,
                         int64_t offset, int64_t stride) {
    if (epilogue.residual) {
      const float* residual = epilogue.residual + offset;
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r, residual += stride) {
        if (r >= rows) break;
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) at[r][v] = at[r][v] + vector_of(residual, v, lanes);
      }
    }
    if (epilogue.scale && epilogue.scales_first) scale(epilogue, column, lanes);
    if (epilogue.activation.kind == Activation::Kind::kClamp) {
      activate<Activation::Kind::kClamp>(epilogue.activation);
    } else if (epilogue.activation.kind == Activation::Kind::kHardSwish) {
      activate<Activation::Kind::kHardSwish>(epilogue.activation);
    }
    if (epilogue.scale && !epilogue.scales_first) {
      epilogue.activation.kind == Activation::Kind::kPrelu ? leak(epilogue, column, lanes)
                                                           : scale(epilogue, column, lanes);
    }
    if (lanes >= kLanes) {
      store_rows(kLanes, rows, result + offset, stride);
    } else {
      store_rows(lanes, rows, result + offset, stride);
    }
  }

 private:
  static HWY_INLINE Vec vector_of(const float* row, int v, int64_t lanes) {
    return load_up_to(row + v * kLanes, v + 1 < kVectors ? kLanes : lanes);
  }

  HWY_INLINE void scale(const Epilogue& epilogue, int64_t column, int64_t lanes) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Vec factor = vector_of(epilogue.scale + column, v, lanes);
      const Vec shift = vector_of(epilogue.shift + column, v, lanes);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) at[r][v] = multiply_add(at[r][v], factor, shift);
    }
  }

  HWY_INLINE void leak(const Epilogue& epilogue, int64_t column, int64_t lanes) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Vec slope = vector_of(epilogue.scale + column, v, lanes);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) at[r][v] = if_less(splat(0), at[r][v], at[r][v], at[r][v] * slope);
    }
  }

  template <Activation::Kind kKind>
  HWY_INLINE void activate(const Activation& activation) {
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      Vec& sum = at[i / kVectors][i % kVectors];
      sum = activated<kKind>(sum, activation.alpha, activation.beta);
    }
  }

  HWY_INLINE void store_rows(int64_t lanes, int64_t rows, float* to, int64_t stride) const {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r, to += stride) {
      if (r >= rows) break;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v)
        store_up_to(at[r][v], to + v * kLanes, v + 1 < kVectors ? kLanes : lanes);
    }
  }
};
