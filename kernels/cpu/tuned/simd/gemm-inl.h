// The register tile of every product and dense convolution.

// Six rows by four vectors fill the 32 registers of AVX-512 and NEON; six by two fill the 16 of the others.
constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;
// One vector alone is bound by its loads, so on AVX2 a last one joins its neighbours in a tile of four by
// three.
constexpr int kLastTileVectors = kLanes == 8 ? 3 : kTileVectors;
// A single row needs more vectors to keep enough sums, and enough streams from memory, in flight.
constexpr int kSingleRowVectors = kLanes >= 16 ? 4 : 8;
constexpr int kUnroll = 4;

// Walks over weights that will be needed soon, one prefetch for each kUnroll steps in depth. Each tile takes
// an equal part of one of the next strip's panels, so that the traffic is spread over the time of this strip.
struct Prefetcher {
  const float* first;
  int64_t step;
  int64_t part;
};

template <int kRows, int kVectors>
HWY_INLINE void add_step(Sums<kRows, kVectors>& sums, const float* const* a, int64_t k, const float* b,
                         int64_t panel_stride) {
  Vec weights[kVectors];
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) {
    weights[v] = load(b + v * kLanes / kPanelColumns * panel_stride + v * kLanes % kPanelColumns);
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    const Vec value = splat(a[r][k]);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) add_product(sums.at[r][v], value, weights[v]);
  }
}

// A shallow tile spends much of its time getting in and out of its loops. That is far less in a regular
// strip: one segment, of a few whole unrolled steps, and no ragged vector.
template <int kVectors>
bool is_regular(const Strip& strip) {
  return strip.columns == kVectors * kLanes && strip.a.segments.size() == 1 && strip.a.depth > 0 &&
         strip.a.depth <= 8 * kUnroll && strip.a.depth % kUnroll == 0;
}

template <bool kRegular, int kRows, int kVectors>
HWY_INLINE void accumulate(Sums<kRows, kVectors>& sums, const Strip& strip, int64_t row, const float* ahead,
                           int64_t ahead_step) {
  const float* a[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) a[r] = strip.a.rows[row + r];
  const float* b = strip.b;
  const int64_t panel_stride = strip.panel_stride;
  for (int64_t k : kRegular ? strip.a.segments.first(1) : strip.a.segments) {
    const int64_t end = k + strip.a.depth;
    if (kRegular && k >= end) __builtin_unreachable();
    for (; kRegular ? k < end : k + kUnroll <= end; k += kUnroll, b += kUnroll * kPanelColumns) {
      __builtin_prefetch(ahead, 0, 2);
      ahead += ahead_step;
#pragma GCC unroll 4
      for (int u = 0; u < kUnroll; ++u) add_step(sums, a, k + u, b + u * kPanelColumns, panel_stride);
    }
#pragma GCC unroll 1
    for (; !kRegular && k < end; ++k, b += kPanelColumns) add_step(sums, a, k, b, panel_stride);
  }
}

// The result's rows are too far apart for the hardware to foresee.
template <int kRows, int kColumns>
HWY_INLINE void prefetch_tile(const float* c, int64_t stride) {
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r, c += stride) {
#pragma GCC unroll 8
    for (int column = 0; column < kColumns; column += kPanelColumns) __builtin_prefetch(c + column);
    __builtin_prefetch(c + kColumns - 1);
  }
}

// The strip's tiles of these numbers, from `row` on.
template <int kRows, int kVectors, bool kRegular = false>
HWY_NOINLINE void multiply_tiles(const Strip& strip, Range tiles, int64_t row, const Prefetcher& next) {
  constexpr uint64_t kPanels = divide_up(kVectors * kLanes, kPanelColumns);
  const int64_t lanes = kRegular ? kLanes : strip.columns - (kVectors - 1) * kLanes;
  const float* c = strip.epilogue.residual ? strip.epilogue.residual : strip.c;
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, row += kRows) {
    prefetch_tile<kRows, kVectors * kLanes>(c + row * strip.c_stride, strip.c_stride);
    Sums<kRows, kVectors> sums;
    sums.start(strip.epilogue, 0, lanes);
    accumulate<kRegular>(sums, strip, row,
                         next.first + tile % kPanels * strip.panel_stride + tile / kPanels * next.part,
                         next.step);
    sums.finish(strip.epilogue, 0, lanes, kRows, strip.c, row * strip.c_stride, strip.c_stride);
  }
}

template <int kVectors>
void multiply_columns(const Strip& strip) {
  constexpr int kRows = kVectors > kTileVectors ? 4 : kTileRows;
  static constexpr decltype(&multiply_tiles<1, 1>) kByRows[kTileRows] = {
      multiply_tiles<1, kVectors>,
      multiply_tiles<2, kVectors>,
      multiply_tiles<3, kVectors>,
      multiply_tiles<4, kVectors>,
      multiply_tiles<std::min(5, kRows), kVectors>,
      multiply_tiles<kRows, kVectors>};
  constexpr int kPanels = divide_up(kVectors * kLanes, kPanelColumns);
  const int64_t rows = strip.a.count;
  const int tiles = static_cast<int>(divide_up(rows, kRows));
  Prefetcher next{strip.b, 0, 0};
  if (strip.next_b) {
    const int sharers = std::max(tiles / kPanels, 1);
    const int step = std::min<int>(kPanelColumns, (kUnroll * int{kPanelColumns} + sharers - 1) / sharers);
    next = {strip.next_b, step, step * std::ssize(strip.a.segments) * (strip.a.depth / kUnroll)};
  }
  // Low tiles are slow, so the last two tiles share their rows evenly.
  const int64_t whole = rows % kRows == 0 ? tiles : std::max(tiles - 2, 0);
  if (whole > 0) {
    (is_regular<kVectors>(strip) ? multiply_tiles<kRows, kVectors, true> : kByRows[kRows - 1])(
        strip, {0, whole}, 0, next);
  }
  for (int64_t tile = whole, row = whole * kRows; tile < tiles; ++tile) {
    const int64_t height = tile + 1 < tiles ? (rows - row + 1) / 2 : rows - row;
    kByRows[height - 1](strip, {tile, tile + 1}, row, next);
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
    return multiply_tiles<1, kSingleRowVectors>(strip, {0, 1}, 0, {strip.b, 0, 0});
  multiply_fewest_vectors(strip);
}
