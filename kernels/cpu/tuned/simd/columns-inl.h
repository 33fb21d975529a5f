// Loops down the columns of a matrix, a vector of them at a time.

// The rows are read again from the first cache, if there are few.
HWY_FLATTEN void softmax_of_columns(const float* x, int64_t stride, int64_t rows, int64_t columns,
                                    bool takes_logarithm, float* y) {
  constexpr int64_t kWidth = 256;
  for (int64_t left = 0; left < columns; left += kWidth, x += kWidth, y += kWidth) {
    alignas(64) float peaks[kWidth], totals[kWidth];
    std::fill_n(peaks, kWidth, -kInfinity);
    std::fill_n(totals, kWidth, 0.F);
    const auto for_each_place = [&](const auto& body) HWY_ATTR {
      for (int64_t row = 0; row < rows; ++row) {
        for_each_vector(std::min(columns - left, int64_t{kWidth}),
                        [&](int64_t at, int64_t lanes) { body(row * stride + at, at, lanes); });
      }
    };
    for_each_place([&](int64_t place, int64_t at, int64_t lanes) HWY_ATTR {
      store(at_least(load(peaks + at), load_up_to(x + place, lanes)), peaks + at);
    });
    for_each_place([&](int64_t place, int64_t at, int64_t lanes) HWY_ATTR {
      const Vec lowered = load_up_to(x + place, lanes) - load(peaks + at), term = exponential(lowered);
      store_up_to(takes_logarithm ? lowered : term, y + place, lanes);
      store(load(totals + at) + term, totals + at);
    });
    map_row(totals, kWidth, totals,
            [&](Vec total) HWY_ATTR { return takes_logarithm ? logarithm(total) : splat(1) / total; });
    for_each_place([&](int64_t place, int64_t at, int64_t lanes) HWY_ATTR {
      const Vec value = load_up_to(y + place, lanes);
      store_up_to(takes_logarithm ? value - load(totals + at) : value * load(totals + at), y + place, lanes);
    });
  }
}

HWY_FLATTEN void first_largest_of_columns(const float* x, int64_t stride, int64_t rows, int64_t columns,
                                          int64_t* found) {
  constexpr int64_t kWidth = 256;
  for (int64_t left = 0; left < columns; left += kWidth, x += kWidth) {
    const int64_t width = std::min(columns - left, int64_t{kWidth});
    alignas(64) float peaks[kWidth], places[kWidth] = {};
    std::fill_n(peaks, kWidth, -kInfinity);
    for (int64_t row = 0; row < rows; ++row) {
      for_each_vector(width, [&](int64_t at, int64_t lanes) {
        const Vec value = load_up_to(x + row * stride + at, lanes), peak = load(peaks + at);
        store(if_less(peak, value, splat(static_cast<float>(row)), load(places + at)), places + at);
        store(if_less(peak, value, value, peak), peaks + at);
      });
    }
    for (int64_t at = 0; at < width; ++at) found[left + at] = static_cast<int32_t>(places[at]);
  }
}

template <int kVectors>
HWY_INLINE void weigh_some_columns(const float* matrix, std::span<const WeightedRow> rows, int64_t lanes,
                                   float* out) {
  Sums<1, kVectors> sums;
  sums.start({}, 0, lanes);
  for (const WeightedRow& row : rows) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      add_product(sums.at[0][v], splat(row.weight), load_up_to(matrix + row.offset + v * kLanes, lanes));
  }
  sums.finish({}, 0, lanes, 1, out, 0, 0);
}

HWY_FLATTEN void weigh_listed_rows(const float* matrix, std::span<const WeightedRow> rows, int64_t columns,
                                   float* out) {
  int64_t left = 0;
  for (; left + 4 * kLanes <= columns; left += 4 * kLanes)
    weigh_some_columns<4>(matrix + left, rows, kLanes, out + left);
  for_each_vector(columns - left, [&](int64_t at, int64_t lanes) {
    weigh_some_columns<1>(matrix + left + at, rows, lanes, out + left + at);
  });
}
