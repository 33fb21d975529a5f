// The register tile of every product and dense convolution.

// Six rows by four vectors fill AVX-512's 32 registers; six by two fill the 16 of the others.
constexpr int kTileVectors = kLanes >= 16 ? 4 : 2;
// One vector alone is bound by its loads, so on AVX2 a last one joins its neighbours in a tile of four by
// three.
constexpr int kLastTileVectors = kLanes == 8 ? 3 : kTileVectors;
// A single row needs more vectors to keep enough sums, and enough streams from memory, in flight.
constexpr int kSingleRowVectors = kLanes >= 16 ? 4 : 8;
constexpr int kUnroll = 4;

// Walks over weights that will be needed soon, one prefetch for each kUnroll steps in depth.
struct Prefetcher {
  const float* at;
  int64_t step;
};

// The sums stay in registers only if every loop over them is unrolled.
template <int kRows, int kVectors>
struct Tile {
  Vec sums[kRows][kVectors];

  HWY_INLINE void start(const Strip& strip) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias =
          strip.bias ? load_up_to(strip.bias + v * kLanes, lanes_of(v, strip.columns)) : splat(0);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
    }
  }

  HWY_INLINE void step(const float* const* a, int64_t k, const float* b, int64_t panel_stride) {
    Vec weights[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = load(b + v * kLanes / kPanelColumns * panel_stride + v * kLanes % kPanelColumns);
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vec value = splat(a[r][k]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) add_product(sums[r][v], value, weights[v]);
    }
  }

  HWY_INLINE void accumulate(const Strip& strip, int64_t row, Prefetcher ahead) {
    const float* a[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) a[r] = strip.a.rows[row + r];
    const float* b = strip.b;
    const int64_t panel_stride = strip.panel_stride;
    for (int64_t k : strip.a.segments) {
      const int64_t end = k + strip.a.depth;
      for (; k + kUnroll <= end; k += kUnroll, b += kUnroll * kPanelColumns) {
        __builtin_prefetch(ahead.at, 0, 2);
        ahead.at += ahead.step;
#pragma GCC unroll 4
        for (int u = 0; u < kUnroll; ++u) step(a, k + u, b + u * kPanelColumns, panel_stride);
      }
#pragma GCC unroll 1
      for (; k < end; ++k, b += kPanelColumns) step(a, k, b, panel_stride);
    }
  }

  HWY_INLINE void finish(const Strip& strip, int64_t row) {
    const int64_t stride = strip.c_stride;
    const int64_t columns = strip.columns;
    if (strip.addend) {
      const float* addend = strip.addend + row * stride;
#pragma GCC unroll 32
      for (int i = 0; i < kRows * kVectors; ++i) {
        const int r = i / kVectors, v = i % kVectors;
        sums[r][v] = sums[r][v] + load_up_to(addend + r * stride + v * kLanes, lanes_of(v, columns));
      }
    }
    if (strip.clamp) {
#pragma GCC unroll 32
      for (int i = 0; i < kRows * kVectors; ++i) {
        Vec& sum = sums[i / kVectors][i % kVectors];
        sum = clamped(sum, strip.clamp->alpha, strip.clamp->beta);
      }
    }
    float* c = strip.c + row * stride;
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int r = i / kVectors, v = i % kVectors;
      store_up_to(sums[r][v], c + r * stride + v * kLanes, lanes_of(v, columns));
    }
  }

  // Only the last vector can be ragged.
  static HWY_INLINE int64_t lanes_of(int v, int64_t columns) {
    return v + 1 < kVectors ? kLanes : columns - v * kLanes;
  }
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const Strip& strip, int64_t row, Prefetcher ahead) {
  // The result's rows are too far apart for the hardware to foresee.
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    const float* c = (strip.addend ? strip.addend : strip.c) + (row + r) * strip.c_stride;
#pragma GCC unroll 8
    for (int column = 0; column < kVectors * kLanes; column += kPanelColumns) __builtin_prefetch(c + column);
    __builtin_prefetch(c + kVectors * kLanes - 1);
  }
  Tile<kRows, kVectors> tile;
  tile.start(strip);
  tile.accumulate(strip, row, ahead);
  tile.finish(strip, row);
}

template <int kVectors>
void multiply_columns(const Strip& strip) {
  constexpr int kRows = kVectors > kTileVectors ? 4 : kTileRows;
  static constexpr decltype(&multiply_tile<1, 1>) kByRows[kTileRows] = {
      multiply_tile<1, kVectors>,
      multiply_tile<2, kVectors>,
      multiply_tile<3, kVectors>,
      multiply_tile<4, kVectors>,
      multiply_tile<std::min(5, kRows), kVectors>,
      multiply_tile<kRows, kVectors>};
  // Each tile fetches an equal part of one of the next strip's panels, so that the traffic is spread over
  // the time that this strip takes.
  constexpr int kPanels = divide_up(kVectors * kLanes, kPanelColumns);
  const int64_t rows = strip.a.count;
  const int tiles = static_cast<int>(divide_up(rows, kRows));
  const int step =
      strip.next_b
          ? std::min<int>(kPanelColumns, divide_up(kUnroll * kPanelColumns, std::max(tiles / kPanels, 1)))
          : 0;
  const int64_t part = step * static_cast<int64_t>(strip.a.segments.size()) * (strip.a.depth / kUnroll);
  const float* next = strip.next_b ? strip.next_b : strip.b;
  int64_t row = 0;
  for (int tile = 0; tile < tiles; ++tile) {
    // Low tiles are slow, so the last two tiles share their rows evenly.
    const int64_t left = rows - row;
    const int64_t height = left >= 2 * kRows ? kRows : left > kRows ? (left + 1) / 2 : left;
    kByRows[height - 1](strip, row,
                        {next + tile % kPanels * strip.panel_stride + tile / kPanels * part, step});
    row += height;
  }
}

template <int kVectors = kLastTileVectors>
HWY_INLINE void multiply_fewest_vectors(const Strip& strip) {
  if constexpr (kVectors > 1) {
    if (strip.columns <= (kVectors - 1) * kLanes) return multiply_fewest_vectors<kVectors - 1>(strip);
  }
  multiply_columns<kVectors>(strip);
}

void multiply_strip(const Strip& strip) {
  if (strip.columns > kLastTileVectors * kLanes)
    return multiply_tile<1, kSingleRowVectors>(strip, 0, {strip.b, 0});
  multiply_fewest_vectors(strip);
}
