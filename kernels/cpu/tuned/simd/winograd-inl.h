// The two transforms of Winograd's F(4x4, 3x3) and F(2x2, 5x5), a vector of channels at a time. Each is a
// transform of six numbers, applied down the columns of a tile and then along its rows.

// The values, at the six points, of the polynomials that vanish at all the other points.
HWY_INLINE void transform_six_inputs(const Vec (&d)[6], Vec (&out)[6]) {
  constexpr float a = kWinogradNear, b = kWinogradFar;
  const Vec product = splat(a * a * b * b), sum = splat(-a * a - b * b);
  const Vec near_even = multiply_add(splat(-b * b), d[2], d[4]);
  const Vec near_odd = multiply_add(splat(-b * b), d[1], d[3]);
  const Vec far_even = multiply_add(splat(-a * a), d[2], d[4]);
  const Vec far_odd = multiply_add(splat(-a * a), d[1], d[3]);
  out[0] = multiply_add(product, d[0], multiply_add(sum, d[2], d[4]));
  out[1] = multiply_add(splat(a), near_odd, near_even);
  out[2] = multiply_add(splat(-a), near_odd, near_even);
  out[3] = multiply_add(splat(b), far_odd, far_even);
  out[4] = multiply_add(splat(-b), far_odd, far_even);
  out[5] = multiply_add(product, d[1], multiply_add(sum, d[3], d[5]));
}

// Output i weighs each product by its point to the power i.
template <int kSide>
HWY_INLINE void transform_six_products(const Vec (&m)[6], Vec (&out)[kSide]) {
  constexpr float a = kWinogradNear, b = kWinogradFar;
  const Vec near_even = m[1] + m[2], near_odd = m[1] - m[2];
  const Vec far_even = m[3] + m[4], far_odd = m[3] - m[4];
  out[0] = m[0] + near_even + far_even;
  if constexpr (kSide == 2) {
    out[1] = multiply_add(splat(a), near_odd, multiply_add(splat(b), far_odd, m[5]));
  } else {
    out[1] = multiply_add(splat(a), near_odd, splat(b) * far_odd);
    out[2] = multiply_add(splat(a * a), near_even, splat(b * b) * far_even);
    out[3] = multiply_add(splat(a * a * a), near_odd, multiply_add(splat(b * b * b), far_odd, m[5]));
  }
}

HWY_FLATTEN float winograd_input(const float* patch, int64_t row_stride, int64_t pixel_stride,
                                 int64_t channels, float* planes, int64_t plane_stride) {
  Vec peaks = splat(0);
  for_each_vector(channels, [&](int64_t at, int64_t lanes) {
    Vec half_done[6][6];
    Vec line[6];
    for (int x = 0; x < 6; ++x) {
#pragma GCC unroll 6
      for (int y = 0; y < 6; ++y) line[y] = load_up_to(patch + y * row_stride + x * pixel_stride + at, lanes);
      transform_six_inputs(line, half_done[x]);
    }
    for (int y = 0; y < 6; ++y) {
      Vec done[6];
#pragma GCC unroll 6
      for (int x = 0; x < 6; ++x) line[x] = half_done[x][y];
      transform_six_inputs(line, done);
#pragma GCC unroll 6
      for (int x = 0; x < 6; ++x) store(done[x], planes + (6 * y + x) * plane_stride + at);
      // Each pixel is in one of the four corners.
      if (y == 0 || y == 5) peaks = at_least(peaks, at_least(absolute(done[0]), absolute(done[5])));
    }
  });
  return max_of_lanes(peaks);
}

template <int kSide>
HWY_FLATTEN bool finish_winograd_tile(const WinogradTile& shared_tile) {
  const WinogradTile tile = shared_tile;  // a copy that the stores cannot alias
  Vec nan_unless_finite = splat(0);
  for_each_vector(tile.channels, [&](int64_t at, int64_t lanes) {
    Vec half_done[6][kSide];
    Vec line[6];
    for (int x = 0; x < 6; ++x) {
#pragma GCC unroll 6
      for (int y = 0; y < 6; ++y)
        line[y] = load_up_to(tile.planes + (6 * y + x) * tile.plane_stride + at, lanes);
      transform_six_products(line, half_done[x]);
    }
    for (int y = 0; y < tile.height; ++y) {
      Vec done[kSide];
#pragma GCC unroll 6
      for (int x = 0; x < 6; ++x) line[x] = half_done[x][y];
      transform_six_products(line, done);
      Vec total = done[0] + done[1];
      if constexpr (kSide == 4) total = total + (done[2] + done[3]);
      nan_unless_finite = multiply_add(total, splat(0), nan_unless_finite);
      Sums<kSide, 1> sums;
      sums.start(tile.epilogue, at, lanes);
#pragma GCC unroll 4
      for (int x = 0; x < kSide; ++x) sums.at[x][0] = sums.at[x][0] + done[x];
      sums.finish(tile.epilogue, at, lanes, tile.width, tile.output, y * tile.row_stride + at,
                  tile.pixel_stride);
    }
  });
  return sum_of_lanes(nan_unless_finite) == 0;
}

bool winograd_output(const WinogradTile& tile) {
  return tile.side == 4 ? finish_winograd_tile<4>(tile) : finish_winograd_tile<2>(tile);
}
