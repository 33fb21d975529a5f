// Loops along rows: binary ops, normalisation, matrix-vector products and transposition.

template <BinaryOp kOp>
HWY_INLINE Vec combined(Vec a, Vec b) {
  if constexpr (kOp == BinaryOp::kAdd) return a + b;
  if constexpr (kOp == BinaryOp::kSubtract) return a - b;
  if constexpr (kOp == BinaryOp::kMultiply) return a * b;
  if constexpr (kOp == BinaryOp::kDivide) return a / b;
  return if_less(splat(0), a, a, a * b);
}

template <BinaryOp kOp>
HWY_FLATTEN void binary_rows(MatrixView a, MatrixView b, int64_t rows, int64_t columns, float* out) {
  for (int64_t row = 0; row < rows; ++row, out += columns) {
    const float* x = a.data + row * a.row_stride;
    const float* y = b.data + row * b.row_stride;
    const Vec first_x = splat(*x);
    const Vec first_y = splat(*y);
    for_each_vector(columns, [&](int64_t at, int64_t lanes) {
      const Vec left = a.column_stride ? load_up_to(x + at, lanes) : first_x;
      const Vec right = b.column_stride ? load_up_to(y + at, lanes) : first_y;
      store_up_to(combined<kOp>(left, right), out + at, lanes);
    });
  }
}

void binary(BinaryOp op, MatrixView a, MatrixView b, int64_t rows, int64_t columns, float* out) {
  // In the order of BinaryOp.
  static constexpr decltype(&binary_rows<BinaryOp::kAdd>) kByOp[] = {
      binary_rows<BinaryOp::kAdd>, binary_rows<BinaryOp::kSubtract>, binary_rows<BinaryOp::kMultiply>,
      binary_rows<BinaryOp::kDivide>, binary_rows<BinaryOp::kPrelu>};
  kByOp[static_cast<int>(op)](a, b, rows, columns, out);
}

// Keeps the first `lanes` lanes of `value` and fills the others.
HWY_INLINE Vec filled_after(Vec value, int64_t lanes, float filler) {
  static constexpr float kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  if (lanes >= kLanes) return value;
  return if_less(load(kLaneNumbers), splat(static_cast<float>(lanes)), value, splat(filler));
}

// Adds term(index, lanes) along a row, in blocks so that rounding errors do not grow with its length.
template <class Term>
HWY_INLINE float sum_along(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 128 * kLanes;
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += kBlock) {
    Vec sum = splat(0);
    for_each_vector(std::min(count - begin, int64_t{kBlock}), [&](int64_t at, int64_t lanes) {
      sum = sum + filled_after(term(begin + at, lanes), lanes, 0);
    });
    total += sum_of_lanes(sum);
  }
  return static_cast<float>(total);
}

HWY_FLATTEN void softmax(const float* x, float factor, int64_t count, float* y) {
  // The products are stored and not formed again: a fused multiply-subtract would not cancel at the peak.
  Vec peaks = splat(-kInfinity);
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    const Vec value = load_up_to(x + at, lanes) * splat(factor);
    store_up_to(value, y + at, lanes);
    peaks = at_least(peaks, filled_after(value, lanes, -kInfinity));
  });
  const Vec peak = splat(max_of_lanes(peaks));
  const float total = sum_along(count, [&](int64_t at, int64_t lanes) {
    const Vec value = exponential(load_up_to(y + at, lanes) - peak);
    store_up_to(value, y + at, lanes);
    return value;
  });
  const Vec inverse = splat(1 / total);
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    store_up_to(load_up_to(y + at, lanes) * inverse, y + at, lanes);
  });
}

HWY_FLATTEN Moments layer_norm(const float* x, const float* scale, const float* bias, float epsilon,
                               int64_t count, float* y) {
  const float size = static_cast<float>(count);
  const float mean =
      sum_along(count, [&](int64_t at, int64_t lanes) { return load_up_to(x + at, lanes); }) / size;
  const float squares = sum_along(count, [&](int64_t at, int64_t lanes) {
    const Vec centred = load_up_to(x + at, lanes) - splat(mean);
    return centred * centred;
  });
  const Vec inverse = splat(1 / std::sqrt(squares / size + epsilon));
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    Vec value = (load_up_to(x + at, lanes) - splat(mean)) * inverse;
    if (scale) value = value * load_up_to(scale + at, lanes);
    if (bias) value = value + load_up_to(bias + at, lanes);
    store_up_to(value, y + at, lanes);
  });
  return {mean, squares / size};
}

// Rows of a key/value cache are far apart, so these two loops fetch ahead themselves.
constexpr int64_t kRowsAhead = 8;

HWY_FLATTEN void dot_rows(const float* matrix, int64_t stride, int64_t rows, int64_t columns, const float* x,
                          float* out) {
  for (int64_t row = 0; row < rows; ++row, matrix += stride) {
    Vec sum = splat(0);
    for_each_vector(columns, [&](int64_t at, int64_t lanes) {
      __builtin_prefetch(matrix + kRowsAhead * stride + at);
      sum = multiply_add(load_up_to(matrix + at, lanes), load_up_to(x + at, lanes), sum);
    });
    out[row] = sum_of_lanes(sum);
  }
}

HWY_FLATTEN void weigh_rows(const float* matrix, int64_t stride, int64_t rows, int64_t columns,
                            const float* weights, float* out) {
  std::fill_n(out, columns, 0.F);
  for (int64_t row = 0; row < rows; ++row, matrix += stride) {
    const Vec weight = splat(weights[row]);
    for_each_vector(columns, [&](int64_t at, int64_t lanes) {
      __builtin_prefetch(matrix + kRowsAhead * stride + at);
      store_up_to(multiply_add(load_up_to(matrix + at, lanes), weight, load_up_to(out + at, lanes)), out + at,
                  lanes);
    });
  }
}

HWY_FLATTEN void blend(const float* matrix, int64_t columns, const int64_t* sources, const float* weights,
                       int64_t taps, int64_t rows, float* out) {
  for (int64_t row = 0; row < rows; ++row, sources += taps, weights += taps, out += columns) {
    for_each_vector(columns, [&](int64_t at, int64_t lanes) {
      Vec sum = splat(0);
      for (int64_t k = 0; k < taps; ++k) {
        sum = multiply_add(load_up_to(matrix + sources[k] * columns + at, lanes), splat(weights[k]), sum);
      }
      store_up_to(sum, out + at, lanes);
    });
  }
}

void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride) {
  // Sixteen rows at a time fill whole cache lines of the result.
  for (int64_t top = 0; top < rows; top += 16) {
    const int64_t bottom = std::min(top + 16, rows);
    const int64_t whole_bottom = bottom - (bottom - top) % 4;
    const int64_t whole_columns = columns - columns % 4;
    for (int64_t c = 0; c < whole_columns; c += 4) {
      for (int64_t r = top; r < whole_bottom; r += 4) {
        transpose_4x4(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
      }
    }
    for (int64_t c = whole_columns; c < columns; ++c) {
      for (int64_t r = top; r < whole_bottom; ++r) to[c * to_stride + r] = from[r * from_stride + c];
    }
    for (int64_t r = whole_bottom; r < bottom; ++r) {
      for (int64_t c = 0; c < columns; ++c) to[c * to_stride + r] = from[r * from_stride + c];
    }
  }
}
