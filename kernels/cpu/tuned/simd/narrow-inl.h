// Products on narrow weights, which are widened in registers. A tile is a few rows by two vectors.

constexpr int kNarrowRows = kRegisters == 32 ? 8 : 4;
constexpr int64_t kNarrowColumns = 2 * kLanes;
// In bytes. One row is bound by memory, and the hardware alone fetches too little ahead.
constexpr int64_t kCodesAhead = 1536;

// Where a vector's columns are.
struct NarrowLanes {
  const uint8_t* panel;
  int64_t lane;

  HWY_INLINE NarrowLanes(const NarrowStrip& strip, int64_t column)
      : panel(strip.weights + column / kPanelColumns * strip.layout.panel_bytes()),
        lane(column % kPanelColumns) {}
  HWY_INLINE const uint8_t* codes(const NarrowLayout& layout) const {
    return panel + layout.codes_at() + lane * layout.step_bytes();
  }
  HWY_INLINE Vec factors() const { return load(reinterpret_cast<const float*>(panel) + lane); }
};

HWY_INLINE void prefetch_lines(const uint8_t* first, int64_t bytes) {
  for (int64_t line = 0; line < bytes; line += 64) __builtin_prefetch(first + line + kCodesAhead);
}

template <int64_t kBytes>
HWY_INLINE void prefetch_codes(const uint8_t* const (&codes)[2]) {
#pragma GCC unroll 8
  for (int64_t line = 0; line < kBytes; line += 64) {
    __builtin_prefetch(codes[0] + line + kCodesAhead);
    if (kLanes >= kPanelColumns) __builtin_prefetch(codes[1] + line + kCodesAhead);
  }
}

template <int kRows>
HWY_INLINE void finish_narrow_tile(const NarrowStrip& strip, int64_t row, int64_t column,
                                   const Vec (&totals)[kRows][2]) {
  for (int v = 0; v < 2 && column < strip.columns.end; ++v, column += kLanes) {
    const int64_t lanes = strip.columns.end - column;
    const Vec factors = NarrowLanes(strip, column).factors();
    const Vec bias = strip.bias != nullptr ? load_up_to(strip.bias + column, lanes) : splat(0);
    for (int r = 0; r < kRows; ++r) {
      const int64_t at = (row + r) * strip.layout.columns + column;
      const Vec sum = multiply_add(totals[r][v], factors, bias);
      store_up_to(strip.residual != nullptr ? sum + load_up_to(strip.residual + at, lanes) : sum,
                  strip.c + at, lanes);
    }
  }
}

template <DType kType>
struct PlainTile {
  template <int kRows>
  static HWY_NOINLINE void multiply(const NarrowStrip& strip, int64_t row, int64_t column) {
    // Few rows take several sums each, so that none waits for the one before.
    constexpr int kSums = kRows == 1 ? 4 : kRows == 2 ? 2 : 1;
    constexpr int64_t kStepBytes = bytes_of(kType) * kPanelColumns, kSlice = 2048;
    const int64_t depth = strip.layout.depth;
    const float* a = static_cast<const float*>(strip.a) + row * depth;
    const uint8_t* codes[2] = {NarrowLanes(strip, column).codes(strip.layout),
                               NarrowLanes(strip, column + kLanes).codes(strip.layout)};
    Vec totals[kRows][2];
    for (auto& pair : totals) pair[0] = pair[1] = splat(0);
    // In slices, to bound the rounding error.
    for (int64_t k = 0; k < depth;) {
      Sums<kRows * kSums, 2> sums;
      sums.start({}, 0, kLanes);
      const auto add_step = [&](int which) {
        const Vec weights[2] = {load_as_floats<kType>(codes[0]), load_as_floats<kType>(codes[1])};
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) {
          const Vec value = splat(a[r * depth + k]);
          add_product(sums.at[which * kRows + r][0], value, weights[0]);
          add_product(sums.at[which * kRows + r][1], value, weights[1]);
        }
        codes[0] += kStepBytes;
        codes[1] += kStepBytes;
        ++k;
      };
      const int64_t end = std::min(k + kSlice, depth);
      while (k + 4 <= end) {
        prefetch_codes<4 * kStepBytes>(codes);
#pragma GCC unroll 4
        for (int step = 0; step < 4; ++step) add_step(step % kSums);
      }
      while (k < end) add_step(0);
#pragma GCC unroll 8
      for (int i = 0; i < kRows * kSums; ++i) {
        totals[i % kRows][0] = totals[i % kRows][0] + sums.at[i][0];
        totals[i % kRows][1] = totals[i % kRows][1] + sums.at[i][1];
      }
    }
    finish_narrow_tile(strip, row, column, totals);
  }
};

// Codes of eight bits meet 16 of the other side, and narrower ones eight. A block's sums are exact.
template <NarrowFormat kFormat, bool kDots>
struct BlockTile {
  using Int = std::conditional_t<has_zero_points(kFormat), int8_t, int16_t>;
  static constexpr int kInWord = 4 / sizeof(Int);
  static constexpr int64_t kBlockBytes = block_bytes(kFormat) * kPanelColumns;

  // Adds the products with kBits of each of a block's codes, which begin `start` bytes into it, times
  // `scales`.
  template <int kBits, int kRows>
  static HWY_INLINE void add_bits(Vec (&totals)[kRows][2], const uint8_t* const (&codes)[2], int64_t start,
                                  const Vec (&scales)[2], const uint8_t* const (&zeros)[2],
                                  const RoundedBlock<Int>* a, int64_t a_stride) {
    constexpr int kFields = 8 / kBits;
    IntVec sums[kRows][2];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) sums[r][0] = sums[r][1] = splat_int(0);
#pragma GCC unroll 16
    for (int word = 0; word < kBlockDepth / kInWord; ++word) {
      IntVec weights[2];
#pragma GCC unroll 2
      for (int v = 0; v < 2; ++v)
        weights[v] = kBits == 8 ? load_byte_pairs(codes[v] + word * 2 * kPanelColumns)
                                : load_fields<std::min(kBits, 4)>(
                                      codes[v] + start + word / kFields * 4 * kPanelColumns, word % kFields);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        int32_t bits = 0;
        std::memcpy(&bits, a[r * a_stride].codes + word * kInWord, sizeof(bits));
        const IntVec values = splat_int(bits);
#pragma GCC unroll 2
        for (int v = 0; v < 2; ++v)
          kBits == 8 ? add_pair_products<kDots>(sums[r][v], weights[v], values)
                     : add_quad_products<kDots>(sums[r][v], weights[v], values);
      }
    }
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      Vec zero = kBits == 4 ? as_floats(load_bytes<uint8_t>(zeros[v])) : splat(0);
      if (kFormat == NarrowFormat::Blocks6)
        zero = zero * splat(zero_point_step(kFormat) / zero_point_step(NarrowFormat::Blocks4));
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        Vec sum = as_floats(kBits == 8 ? sums[r][v] : total_of_quad_products<kDots>(sums[r][v]));
        if (kBits == 4) sum = multiply_add(zero, splat(a[r * a_stride].for_zero_point), sum);
        totals[r][v] = multiply_add(sum, scales[v] * splat(a[r * a_stride].scale), totals[r][v]);
      }
    }
  }

  template <int kRows>
  static HWY_NOINLINE void multiply(const NarrowStrip& strip, int64_t row, int64_t column) {
    const NarrowLayout& layout = strip.layout;
    const int64_t blocks = layout.blocks(), to_zeros = layout.zeros_at() - layout.scales_at();
    const RoundedBlock<Int>* a = static_cast<const RoundedBlock<Int>*>(strip.a) + row * blocks;
    const NarrowLanes lanes[2] = {{strip, column}, {strip, column + kLanes}};
    const uint8_t* codes[2] = {lanes[0].codes(layout), lanes[1].codes(layout)};
    const uint8_t* scale_codes[2] = {lanes[0].panel + layout.scales_at() + lanes[0].lane,
                                     lanes[1].panel + layout.scales_at() + lanes[1].lane};
    Vec totals[kRows][2];
    for (auto& pair : totals) pair[0] = pair[1] = splat(0);
    prefetch_lines(lanes[0].panel, layout.codes_at());
    if (kLanes >= kPanelColumns) prefetch_lines(lanes[1].panel, layout.codes_at());
    for (int64_t block = 0; block < blocks; ++block, ++a) {
      prefetch_codes<kBlockBytes>(codes);
      const Vec scales[2] = {block_scales(load_bytes<uint8_t>(scale_codes[0])),
                             block_scales(load_bytes<uint8_t>(scale_codes[1]))};
      const uint8_t* const zeros[2] = {scale_codes[0] + to_zeros, scale_codes[1] + to_zeros};
      add_bits<has_zero_points(kFormat) ? 4 : 8>(totals, codes, 0, scales, zeros, a, blocks);
      // With the top bits as well, a sum would overflow its 16.
      if constexpr (kFormat == NarrowFormat::Blocks6)
        add_bits<2>(totals, codes, 16 * kPanelColumns, {scales[0] * splat(16), scales[1] * splat(16)}, zeros,
                    a, blocks);
#pragma GCC unroll 2
      for (int v = 0; v < 2; ++v) {
        codes[v] += kBlockBytes;
        scale_codes[v] += kPanelColumns;
      }
    }
    finish_narrow_tile(strip, row, column, totals);
  }
};

// Any number of rows is made of tiles whose heights are powers of two.
template <class Tile, int kRows = kNarrowRows>
HWY_INLINE void multiply_narrow_rows(const NarrowStrip& strip, int64_t row, int64_t column) {
  for (; row + kRows <= strip.rows.end; row += kRows) Tile::template multiply<kRows>(strip, row, column);
  if constexpr (kRows > 1) multiply_narrow_rows<Tile, kRows / 2>(strip, row, column);
}

template <class Tile>
void multiply_narrow_columns(const NarrowStrip& strip) {
  for (int64_t column = strip.columns.begin; column < strip.columns.end; column += kNarrowColumns)
    multiply_narrow_rows<Tile>(strip, strip.rows.begin, column);
}

template <bool kDots>
void multiply_narrow(const NarrowStrip& strip) {
  // By NarrowFormat.
  static constexpr void (*kByFormat[])(const NarrowStrip&) = {
      multiply_narrow_columns<PlainTile<DType::BF16>>,
      multiply_narrow_columns<PlainTile<DType::F16>>,
      multiply_narrow_columns<PlainTile<DType::I8>>,
      multiply_narrow_columns<BlockTile<NarrowFormat::Blocks8, kDots>>,
      multiply_narrow_columns<BlockTile<NarrowFormat::Blocks6, kDots>>,
      multiply_narrow_columns<BlockTile<NarrowFormat::Blocks4, kDots>>};
  kByFormat[static_cast<size_t>(strip.layout.format)](strip);
}

template <class Int>
HWY_INLINE void round_block(const float* x, RoundedBlock<Int>& block) {
  constexpr float kLargest = std::numeric_limits<Int>::max(), kLeastPeak = 1e-30F, kRounder = 0x1.8p23F;
  Vec peaks = splat(0), poison = splat(0), total = splat(0);
  for (int64_t at = 0; at < kBlockDepth; at += kLanes) {
    peaks = at_least(peaks, absolute(load(x + at)));
    poison = multiply_add(load(x + at), splat(0), poison);
  }
  // A block that is not finite makes its sums NaN.
  const float peak = std::max(max_of_lanes(peaks), kLeastPeak) + sum_of_lanes(poison);
  block = {.scale = peak / kLargest};
  if (std::isnan(peak)) return;
  for (int64_t at = 0; at < kBlockDepth; at += kLanes) {
    const Vec codes = multiply_add(load(x + at), splat(kLargest / peak), splat(kRounder)) - splat(kRounder);
    store_ints(codes, block.codes + at);
    total = total + codes;
  }
  if (sizeof(Int) == 1) block.for_zero_point = -zero_point_step(NarrowFormat::Blocks4) * sum_of_lanes(total);
}

template <class Int>
HWY_FLATTEN void round_row(const float* x, const NarrowLayout& layout, void* rounded) {
  auto* blocks = static_cast<RoundedBlock<Int>*>(rounded);
  for (int64_t first = -layout.lead; first < layout.depth; first += kBlockDepth, ++blocks) {
    if (first >= 0 && first + kBlockDepth <= layout.depth) {
      round_block(x + first, *blocks);
      continue;
    }
    float padded[kBlockDepth] = {};
    const int64_t begin = std::max<int64_t>(first, 0);
    std::copy(x + begin, x + std::min(first + kBlockDepth, layout.depth), padded + (begin - first));
    round_block(padded, *blocks);
  }
}

void round_for_blocks(const float* x, const NarrowLayout& layout, void* rounded) {
  (has_zero_points(layout.format) ? round_row<int8_t> : round_row<int16_t>)(x, layout, rounded);
}

template <DType kType>
HWY_FLATTEN void widen_panel_of(const uint8_t* panel, const NarrowLayout& layout, Range depth,
                                float* packed) {
  const uint8_t* codes = panel + layout.codes_at() + depth.begin * kPanelColumns * bytes_of(kType);
  for (int64_t k = 0; k < depth.size(); ++k) {
    __builtin_prefetch(codes + kCodesAhead);
#pragma GCC unroll 16
    for (int64_t lane = 0; lane < kPanelColumns;
         lane += kLanes, codes += kLanes * bytes_of(kType), packed += kLanes)
      store(load_as_floats<kType>(codes) * load(reinterpret_cast<const float*>(panel) + lane), packed);
  }
}

void widen_panel(const uint8_t* panel, const NarrowLayout& layout, Range depth, float* packed) {
  (layout.format == NarrowFormat::BF16  ? widen_panel_of<DType::BF16>
   : layout.format == NarrowFormat::F16 ? widen_panel_of<DType::F16>
                                        : widen_panel_of<DType::I8>)(panel, layout, depth, packed);
}

HWY_FLATTEN void widen_halves(const void* from, DType type, int64_t count, float* to) {
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    const uint16_t* halves = static_cast<const uint16_t*>(from) + at;
    store_up_to(type == DType::F16 ? load_as_floats_up_to<DType::F16>(halves, lanes)
                                   : load_as_floats_up_to<DType::BF16>(halves, lanes),
                to + at, lanes);
  });
}

HWY_FLATTEN void round_to_f16(const float* from, int64_t count, uint16_t* to) {
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    uint16_t halves[kLanes];
    store_f16(load_up_to(from + at, lanes), halves);
    std::memcpy(to + at, halves, lanes * sizeof(uint16_t));
  });
}
