// Loops over windows of a channels-last image, a vector of channels at a time.

// kPixels by kVectors outputs, from `pixel` and `channel` on. Only a lone vector may be ragged.
template <int kPixels, int kVectors>
HWY_INLINE void depthwise_tile(const DepthwiseRun& run, int64_t pixel, int64_t channel, int64_t lanes) {
  Sums<kPixels, kVectors> sums;
  sums.start(run.epilogue, channel, lanes);
  for (int64_t down = 0; down < run.taps_down; ++down) {
    const float* input = run.input + pixel * run.pixel_step + down * run.down_step + channel;
    const float* weights = run.weights + down * run.weight_row_stride + channel;
    for (int64_t tap = 0; tap < run.taps_across; ++tap, input += run.across_step, weights += run.channels) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const Vec weight = load_up_to(weights + v * kLanes, lanes);
#pragma GCC unroll 8
        for (int p = 0; p < kPixels; ++p) {
          sums.at[p][v] =
              multiply_add(load_up_to(input + p * run.pixel_step + v * kLanes, lanes), weight, sums.at[p][v]);
        }
      }
    }
  }
  sums.finish(run.epilogue, channel, lanes, kPixels, run.output, pixel * run.channels + channel,
              run.channels);
}

// Does kPixels pixels at a time from `pixel` on, and returns the first that is left.
template <int kPixels, int kVectors>
HWY_NOINLINE int64_t depthwise_pixels(const DepthwiseRun& shared_run, int64_t pixel) {
  const DepthwiseRun run = shared_run;  // a copy that the stores cannot alias
  for (; pixel + kPixels <= run.pixels; pixel += kPixels) {
    int64_t channel = 0;
    for (; channel + kVectors * kLanes <= run.channels; channel += kVectors * kLanes) {
      depthwise_tile<kPixels, kVectors>(run, pixel, channel, kLanes);
    }
    for (; channel + kLanes <= run.channels; channel += kLanes) {
      depthwise_tile<kPixels, 1>(run, pixel, channel, kLanes);
    }
    if (channel < run.channels) depthwise_tile<kPixels, 1>(run, pixel, channel, run.channels - channel);
  }
  return pixel;
}

void depthwise(const DepthwiseRun& run) {
  const int64_t done = run.pixels >= 4 ? depthwise_pixels<4, 2>(run, 0) : 0;
  if (done < run.pixels) depthwise_pixels<1, 4>(run, done);
}

// Loads each input once for all the windows that hold it, which halves the loads that bound the tile above.
template <int kTaps, int kStride, int kPixels, int kVectors>
HWY_INLINE void sliding_tile(const DepthwiseRun& run, Range inside, int64_t pixel, int64_t channel,
                             int64_t lanes) {
  Sums<kPixels, kVectors> sums;
  sums.start(run.epilogue, channel, lanes);
  const int64_t begin = inside.begin - pixel * kStride, end = inside.end - pixel * kStride;
  for (int64_t down = 0; down < run.taps_down; ++down) {
    Vec weights[kTaps][kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kTaps * kVectors; ++i) {
      weights[i / kVectors][i % kVectors] = load_up_to(
          run.weights + (down * kTaps + i / kVectors) * run.channels + channel + i % kVectors * kLanes,
          lanes);
    }
    const float* input = run.input + pixel * run.pixel_step + down * run.down_step + channel;
#pragma GCC unroll 32
    for (int x = 0; x < (kPixels - 1) * kStride + kTaps; ++x, input += run.channels) {
      if (x >= end) break;
      if (x < kTaps && x < begin) continue;
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        const Vec value = load_up_to(input + v * kLanes, lanes);
#pragma GCC unroll 8
        for (int tap = 0; tap < kTaps; ++tap) {
          if (x < tap || (x - tap) % kStride != 0 || (x - tap) / kStride >= kPixels) continue;
          add_product(sums.at[(x - tap) / kStride][v], value, weights[tap][v]);
        }
      }
    }
  }
  sums.finish(run.epilogue, channel, lanes, run.pixels - pixel, run.output, pixel * run.channels + channel,
              run.channels);
}

template <int kTaps, int kStride, int kPixels, int kVectors>
HWY_FLATTEN void sliding_row(const DepthwiseRun& shared_run, Range inside) {
  const DepthwiseRun run = shared_run;
  for (int64_t pixel = 0; pixel < run.pixels; pixel += kPixels) {
    if constexpr (kVectors == 1) {
      for_each_vector(run.channels, [&](int64_t channel, int64_t lanes) {
        sliding_tile<kTaps, kStride, kPixels, 1>(run, inside, pixel, channel, lanes);
      });
    } else {
      for (int64_t channel = 0; channel < run.channels; channel += kVectors * kLanes)
        sliding_tile<kTaps, kStride, kPixels, kVectors>(run, inside, pixel, channel, kLanes);
    }
  }
}

// With many channels a tile's pixels fall in few sets of the cache, and a line is gone before the next tile
// comes for its other half. So a tile takes whole lines, if there are registers for that.
template <int kTaps, int kStride>
void sliding_row(const DepthwiseRun& run, Range inside) {
  if constexpr (kTaps == 3 && kLanes < kPanelColumns) {
    if (run.channels % (2 * kLanes) == 0) return sliding_row<kTaps, kStride, 4, 2>(run, inside);
  }
  sliding_row<kTaps, kStride, 8, 1>(run, inside);
}

void depthwise_row(const DepthwiseRun& run, Range inside) {
  const bool strided = run.pixel_step != run.channels;
  if (run.taps_across == 3) return strided ? sliding_row<3, 2>(run, inside) : sliding_row<3, 1>(run, inside);
  return strided ? sliding_row<5, 2>(run, inside) : sliding_row<5, 1>(run, inside);
}

// Folds each row of the window and then the rows, which keeps a large sum accurate.
template <int kVectors, class Fold>
HWY_INLINE void reduce_channels(const PixelWindow& window, int64_t channel, int64_t lanes, float identity,
                                const Fold& fold, float factor, float* out) {
  Vec totals[kVectors];
  Vec partial[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) totals[v] = splat(identity);
  for (int64_t y = 0; y < window.height; ++y) {
    const float* pixel = window.first + y * window.row_stride + channel;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) partial[v] = splat(identity);
    for (int64_t x = 0; x < window.width; ++x, pixel += window.pixel_stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) partial[v] = fold(partial[v], load_up_to(pixel + v * kLanes, lanes));
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) totals[v] = fold(totals[v], partial[v]);
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v)
    store_up_to(totals[v] * splat(factor), out + channel + v * kLanes, lanes);
}

template <class Fold>
HWY_INLINE void reduce_window(const PixelWindow& window, float identity, const Fold& fold, float factor,
                              float* out) {
  int64_t channel = 0;
  for (; channel + 4 * kLanes <= window.channels; channel += 4 * kLanes) {
    reduce_channels<4>(window, channel, kLanes, identity, fold, factor, out);
  }
  for_each_vector(window.channels - channel, [&](int64_t at, int64_t lanes) {
    reduce_channels<1>(window, channel + at, lanes, identity, fold, factor, out);
  });
}

HWY_FLATTEN void window_max(const PixelWindow& window, float* out) {
  const auto larger = [](Vec most, Vec x) { return if_nan(x, x, at_least(most, x)); };
  reduce_window(window, -kInfinity, larger, 1, out);
}

HWY_FLATTEN void window_sum(const PixelWindow& window, float factor, float* out) {
  reduce_window(
      window, 0, [](Vec sum, Vec x) { return sum + x; }, factor, out);
}
