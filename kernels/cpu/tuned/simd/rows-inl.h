// Loops along rows: binary ops, normalisation, matrix-vector products and transposition.

template <BinaryOp kOp>
HWY_INLINE Vec combined(Vec a, Vec b) {
  if constexpr (kOp == BinaryOp::kAdd) return a + b;
  if constexpr (kOp == BinaryOp::kSubtract) return a - b;
  if constexpr (kOp == BinaryOp::kMultiply) return a * b;
  if constexpr (kOp == BinaryOp::kDivide) return a / b;
  if constexpr (kOp == BinaryOp::kWherePositive) return if_less(splat(0), a, b, splat(0));
  if constexpr (kOp == BinaryOp::kMaximum) return if_nan(a, a, if_less(b, a, a, b));
  if constexpr (kOp == BinaryOp::kMinimum) return if_nan(a, a, if_less(a, b, a, b));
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
      binary_rows<BinaryOp::kAdd>,      binary_rows<BinaryOp::kSubtract>,
      binary_rows<BinaryOp::kMultiply>, binary_rows<BinaryOp::kDivide>,
      binary_rows<BinaryOp::kPrelu>,    binary_rows<BinaryOp::kWherePositive>,
      binary_rows<BinaryOp::kMaximum>,  binary_rows<BinaryOp::kMinimum>};
  kByOp[static_cast<int>(op)](a, b, rows, columns, out);
}

HWY_FLATTEN void scale_and_shift(const float* x, float factor, float shift, int64_t count, float* y) {
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    store_up_to(multiply_add(load_up_to(x + at, lanes), splat(factor), splat(shift)), y + at, lanes);
  });
}

HWY_INLINE Vec nearest_integer(Vec value, Vec past_tie) {
  const Vec whole_from = splat(0x1p23F), size = absolute(value);
  const Vec even = if_less(size, whole_from, (size + whole_from) - whole_from, size);
  const Vec nearest = if_less(size - even, splat(0.5F), even, even + past_tie);
  return if_less(value, splat(0), nearest * splat(-1), if_less(splat(0), value, nearest, value));
}

HWY_FLATTEN void nearest_integers(const float* x, bool halves_away, int64_t count, float* y) {
  const Vec past_tie = splat(halves_away ? 1 : 0);
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    store_up_to(nearest_integer(load_up_to(x + at, lanes), past_tie), y + at, lanes);
  });
}

HWY_FLATTEN void quantize(const float* x, const Quantizer& quantizer, int64_t count, float* y) {
  const Vec low = splat(quantizer.low), high = splat(quantizer.high), to_codes = splat(quantizer.to_codes),
            step = splat(quantizer.step), past_tie = splat(quantizer.halves_away ? 1 : 0);
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    const Vec within =
        combined<BinaryOp::kMinimum>(combined<BinaryOp::kMaximum>(load_up_to(x + at, lanes), low), high);
    store_up_to(nearest_integer(within * to_codes, past_tie) * step, y + at, lanes);
  });
}

constexpr float kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// Keeps the first `lanes` lanes of `value` and fills the others.
HWY_INLINE Vec filled_after(Vec value, int64_t lanes, float filler) {
  if (lanes >= kLanes) return value;
  return if_less(load(kLaneNumbers), splat(static_cast<float>(lanes)), value, splat(filler));
}

// Two passes with no branch on the data: one for the largest value, and one for its least index.
HWY_FLATTEN int64_t first_largest(const float* x, int64_t count) {
  const auto numbers = [&](int64_t at, int64_t lanes) {
    return at_least(splat(-kInfinity), filled_after(load_up_to(x + at, lanes), lanes, -kInfinity));
  };
  Vec peaks = splat(-kInfinity);
  for_each_vector(count, [&](int64_t at, int64_t lanes) { peaks = at_least(peaks, numbers(at, lanes)); });
  const Vec peak = splat(max_of_lanes(peaks));
  Vec negated = splat(0) - load(kLaneNumbers), found = splat(-kInfinity);
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    found = at_least(found, if_less(numbers(at, lanes), peak, splat(-kInfinity), negated));
    negated = negated - splat(kLanes);
  });
  return static_cast<int64_t>(-max_of_lanes(found));
}

HWY_FLATTEN float largest_magnitude(const float* x, int64_t count) {
  Vec peaks = splat(0);
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    peaks = at_least(peaks, absolute(load_up_to(x + at, lanes)));
  });
  return max_of_lanes(peaks);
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

HWY_FLATTEN SoftmaxTotal softmax(const float* x, float factor, int64_t count, float* y) {
  // The products are stored and not formed again: a fused multiply-subtract would not cancel at the peak.
  Vec peaks = splat(-kInfinity);
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    const Vec value = load_up_to(x + at, lanes) * splat(factor);
    store_up_to(value, y + at, lanes);
    peaks = at_least(peaks, filled_after(value, lanes, -kInfinity));
  });
  const float largest = max_of_lanes(peaks);
  const Vec peak = splat(largest);
  const float total = sum_along(count, [&](int64_t at, int64_t lanes) {
    const Vec value = exponential(load_up_to(y + at, lanes) - peak);
    store_up_to(value, y + at, lanes);
    return value;
  });
  const Vec inverse = splat(1 / total);
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    store_up_to(load_up_to(y + at, lanes) * inverse, y + at, lanes);
  });
  return {largest, total};
}

HWY_NOINLINE Moments layer_norm_in_double(const float* x, const float* scale, const float* bias,
                                          float epsilon, int64_t count, float* y) {
  double mean = 0, variance = 0;
  for (int64_t i = 0; i < count; ++i) mean += x[i];
  mean /= static_cast<double>(count);
  for (int64_t i = 0; i < count; ++i) variance += (x[i] - mean) * (x[i] - mean);
  variance /= static_cast<double>(count);
  const double inverse = 1 / std::sqrt(variance + epsilon);
  for (int64_t i = 0; i < count; ++i)
    y[i] = static_cast<float>((x[i] - mean) * inverse * (scale ? scale[i] : 1) + (bias ? bias[i] : 0));
  return {static_cast<float>(mean), static_cast<float>(variance)};
}

HWY_FLATTEN Moments layer_norm(const float* x, const float* scale, const float* bias, float epsilon,
                               int64_t count, float* y) {
  constexpr float kMostDeviationsFromZero = 8;
  constexpr float kLeastDeviation = 1e-15F;
  const float size = static_cast<float>(count);
  const float mean =
      sum_along(count, [&](int64_t at, int64_t lanes) { return load_up_to(x + at, lanes); }) / size;
  const float squares = sum_along(count, [&](int64_t at, int64_t lanes) {
    const Vec centred = load_up_to(x + at, lanes) - splat(mean);
    return centred * centred;
  });
  const float deviation = std::sqrt(squares / size + epsilon);
  // In a nearly flat row the mean's rounding would show, and the squares of a huge or tiny one leave f32.
  if (!(deviation > kLeastDeviation && deviation < kInfinity) ||
      std::fabs(mean) > kMostDeviationsFromZero * deviation)
    return layer_norm_in_double(x, scale, bias, epsilon, count, y);
  const Vec inverse = splat(1 / deviation);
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

// How many products a lane adds in f32 before their sum joins the total, so that rounding errors do not grow
// with the length.
constexpr int64_t kRunOfProducts = 128;

template <int kRows>
HWY_INLINE void dot_some_rows(const float* matrix, int64_t stride, int64_t columns, const float* x,
                              float* out) {
  constexpr int64_t kBlock = kRunOfProducts * kLanes;
  double totals[kRows] = {};
  for (int64_t begin = 0; begin < columns; begin += kBlock, matrix += kBlock, x += kBlock) {
    Sums<kRows, 1> sums;
    sums.start({}, 0, kLanes);
    for_each_vector(std::min(columns - begin, int64_t{kBlock}), [&](int64_t at, int64_t lanes) {
      const Vec factor = load_up_to(x + at, lanes);
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        __builtin_prefetch(matrix + (r + kRowsAhead) * stride + at);
        sums.at[r][0] = multiply_add(load_up_to(matrix + r * stride + at, lanes), factor, sums.at[r][0]);
      }
    });
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) totals[r] += sum_of_lanes(sums.at[r][0]);
  }
#pragma GCC unroll 4
  for (int r = 0; r < kRows; ++r) out[r] = static_cast<float>(totals[r]);
}

// One row alone would wait for each sum before the next.
HWY_FLATTEN void dot_rows(const float* matrix, int64_t stride, int64_t rows, int64_t columns, const float* x,
                          float* out) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) dot_some_rows<4>(matrix + row * stride, stride, columns, x, out + row);
  for (; row < rows; ++row) dot_some_rows<1>(matrix + row * stride, stride, columns, x, out + row);
}

HWY_INLINE void weigh_few_rows(const float* matrix, int64_t stride, int64_t rows, int64_t columns,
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

HWY_FLATTEN void weigh_rows(const float* matrix, int64_t stride, int64_t rows, int64_t columns,
                            const float* weights, float* out) {
  constexpr int64_t kMostColumns = 2048;
  if (rows <= kRunOfProducts) return weigh_few_rows(matrix, stride, rows, columns, weights, out);
  for (int64_t left = 0; left < columns; left += kMostColumns) {
    const int64_t width = std::min(columns - left, int64_t{kMostColumns});
    double totals[kMostColumns];
    std::fill_n(totals, width, 0.0);
    for (int64_t top = 0; top < rows; top += kRunOfProducts) {
      weigh_few_rows(matrix + top * stride + left, stride, std::min(rows - top, int64_t{kRunOfProducts}),
                     width, weights + top, out + left);
      for (int64_t c = 0; c < width; ++c) totals[c] += out[left + c];
    }
    for (int64_t c = 0; c < width; ++c) out[left + c] = static_cast<float>(totals[c]);
  }
}

template <int kTaps>
HWY_FLATTEN void blend_rows(const float* matrix, int64_t columns, const int64_t* sources,
                            const float* weights, int64_t rows, float* out) {
  if (columns == 1) {
    for (int64_t row = 0; row < rows; ++row, sources += kTaps, weights += kTaps) {
      float sum = kTaps == 1 ? matrix[sources[0]] : weights[0] * matrix[sources[0]];
#pragma GCC unroll 4
      for (int k = 1; k < kTaps; ++k) sum += weights[k] * matrix[sources[k]];
      out[row] = sum;
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row, sources += kTaps, weights += kTaps, out += columns) {
    const float* lines[kTaps];
    Vec factors[kTaps];
#pragma GCC unroll 4
    for (int k = 0; k < kTaps; ++k) {
      lines[k] = matrix + sources[k] * columns;
      factors[k] = splat(weights[k]);
    }
    for_overlapping_vectors(columns, [&](int64_t at, int64_t lanes) {
      if (kTaps == 1) return store_up_to(load_up_to(lines[0] + at, lanes), out + at, lanes);
      Vec sum = splat(0);
#pragma GCC unroll 4
      for (int k = 0; k < kTaps; ++k) sum = multiply_add(load_up_to(lines[k] + at, lanes), factors[k], sum);
      store_up_to(sum, out + at, lanes);
    });
  }
}

void blend(const float* matrix, int64_t columns, const int64_t* sources, const float* weights, int64_t taps,
           int64_t rows, float* out) {
  if (taps == 1) return blend_rows<1>(matrix, columns, sources, weights, rows, out);
  (taps == 2 ? blend_rows<2> : blend_rows<4>)(matrix, columns, sources, weights, rows, out);
}

HWY_FLATTEN void copy_rows(const float* from, int64_t rows, int64_t columns, float* to, int64_t stride) {
  for (int64_t row = 0; row < rows; ++row, from += columns, to += stride) {
    for_overlapping_vectors(columns, [&](int64_t at, int64_t lanes) {
      store_up_to(load_up_to(from + at, lanes), to + at, lanes);
    });
  }
}

// The colours of an image. The compiler makes shuffles of this.
void interleave_three(const float* __restrict from, int64_t stride, int64_t count, float* __restrict to) {
  for (int64_t i = 0; i < count; ++i) {
    to[3 * i] = from[i];
    to[3 * i + 1] = from[stride + i];
    to[3 * i + 2] = from[2 * stride + i];
  }
}

void interleave_two(const float* __restrict from, int64_t stride, int64_t count, float* __restrict to) {
  for (int64_t i = 0; i < count; ++i) {
    to[2 * i] = from[i];
    to[2 * i + 1] = from[stride + i];
  }
}

template <int kWays>
void part_ways(const float* __restrict from, int64_t count, float* __restrict to, int64_t stride) {
  for (int way = 0; way < kWays; ++way) {
    for (int64_t i = 0; i < count; ++i) to[way * stride + i] = from[kWays * i + way];
  }
}

void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride) {
  if (rows == 2 && to_stride == 2) return interleave_two(from, from_stride, columns, to);
  if (columns == 2 && from_stride == 2) return part_ways<2>(from, rows, to, to_stride);
  if (columns == 3 && from_stride == 3) return part_ways<3>(from, rows, to, to_stride);
  if (rows == 3 && to_stride == 3) return interleave_three(from, from_stride, columns, to);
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
