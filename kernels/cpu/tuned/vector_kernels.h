#pragma once

// The innermost loops, compiled once for each instruction set. They are single-threaded and know nothing
// of caches: the other files of this folder cut the work into pieces and hand the pieces to them.

#include <cstdint>
#include <span>

#include "ir/ops/narrow.h"
#include "kernels/cpu/tuned/epilogue.h"

namespace pirogue::cpu::tuned {

// A packed [depth, columns] matrix is stored as [ceil(columns / 16), depth, 16], padded with zeros. A step
// in depth is one cache line whatever the vector width, so the layout suits every instruction set.
inline constexpr int64_t kPanelColumns = 16;
inline constexpr int64_t kTileRows = 6;

constexpr int64_t divide_up(int64_t value, int64_t by) { return (value + by - 1) / by; }
constexpr int64_t round_up(int64_t value, int64_t to) { return divide_up(value, to) * to; }

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
};

// The left side of a product. Row r is the runs of `depth` floats at rows[r] + offset, for each offset in
// `segments`. A matrix has one segment; a convolution has one for each contiguous part of its window.
struct RowBlock {
  const float* const* rows = nullptr;
  int64_t count = 0;
  std::span<const int64_t> segments;
  int64_t depth = 0;
};

// c = epilogue(a * b), for as many columns as VectorKernels allows. Here and below, the epilogue is one that
// needs no second pass.
struct Strip {
  RowBlock a;
  const float* b = nullptr;
  int64_t panel_stride = 0;
  int64_t columns = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue;
  const float* next_b = nullptr;  // the weights of the next strip, to fetch meanwhile
};

// `pixels` neighbouring outputs of a depthwise convolution whose windows are cut alike by the border.
struct DepthwiseRun {
  const float* input = nullptr;    // under the first pixel's first tap
  const float* weights = nullptr;  // of that tap, in [height, width, channels]
  int64_t pixels = 0;
  int64_t channels = 0;
  int64_t taps_down = 0;
  int64_t taps_across = 0;
  int64_t pixel_step = 0;  // these three are distances in the input
  int64_t down_step = 0;
  int64_t across_step = 0;
  int64_t weight_row_stride = 0;
  Epilogue epilogue;
  float* output = nullptr;
};

// round(clamp(x, low, high) * to_codes) * step
struct Quantizer {
  float low = 0;
  float high = 0;
  float to_codes = 1;
  float step = 1;
  bool halves_away = false;
};

// Winograd's transforms interpolate at 0, plus and minus each of these, and infinity. They lose several times
// less accuracy than the usual 1 and 2.
inline constexpr float kWinogradNear = 0.625F;
inline constexpr float kWinogradFar = 1.5F;

// The 36 products of one tile, and the part of its outputs that is in the image.
struct WinogradTile {
  int64_t side = 4;  // or 2
  const float* planes = nullptr;
  int64_t plane_stride = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t row_stride = 0;  // these two are distances in the output
  int64_t pixel_stride = 0;
  Epilogue epilogue;
  float* output = nullptr;
};

// A rectangle of pixels of a channels-last image, of which `channels` channels are reduced.
struct PixelWindow {
  const float* first = nullptr;
  int64_t height = 0;
  int64_t width = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  int64_t channels = 0;
};

struct MatrixView {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

struct WeightedRow {
  int64_t offset;
  float weight;
};

// An elementwise op, whose first two attributes are a and b. x may be y.
struct ElementFunction {
  const char* op;
  void (*apply)(const float* x, float a, float b, int64_t count, float* y);
};

struct Moments {
  float mean = 0;
  float variance = 0;
};

// kPrelu is a where it is positive, and a * b elsewhere. kWherePositive is b there, and 0 elsewhere.
enum class BinaryOp { kAdd, kSubtract, kMultiply, kDivide, kPrelu, kWherePositive, kMaximum, kMinimum };

// A step of SGD if there is no `first` moment, of momentum if there is no `second`, and else of Adam. With
// g = gradient * gradient_scale + decay * parameter, it gives kept * parameter - rate * direction.
struct OptimizerStep {
  const float* gradient = nullptr;
  const float* from[3] = {};  // the parameter and the two moments
  float* to[3] = {};          // which may be the same
  float gradient_scale = 1;
  float decay = 0;
  float kept = 1;
  float rate = 0;
  double beta1 = 0;  // also momentum's factor
  double beta2 = 0;
  float epsilon = 0;
  bool nesterov = false;
};

// What a softmax has divided by: the sum of exp(x - peak).
struct SoftmaxTotal {
  float peak;
  float sum;
};

// 32 numbers of a product's left side, rounded for a block of quantised weights.
template <class Int>
struct RoundedBlock {
  Int codes[kBlockDepth];
  float scale;
  float for_zero_point;  // what each step of the weights' zero point adds to the sum
};

// c = a * weights + bias + residual, for some rows and some columns, which begin at a multiple of 32. `a` is
// dense: floats, or for a quantised format RoundedBlocks. The pointers are those of the whole matrices.
struct NarrowStrip {
  NarrowLayout layout;
  const uint8_t* weights;
  const void* a;
  Range rows;
  Range columns;
  const float* bias;
  const float* residual;
  float* c;
};

// One token's attention, in all its heads, to `count` neighbouring keys alone.
struct KeyStretch {
  DType type;  // of the keys and the values
  const float* queries;
  const void* keys;
  const void* values;
  int64_t count;
  int64_t heads;
  int64_t key_heads;
  int64_t depth;
  float scale;
  float* scores;  // room for four heads'
  float* out;
  SoftmaxTotal* totals;  // by head
};

struct VectorKernels {
  const char* name;
  int64_t strip_columns;
  int64_t last_strip_columns;  // a strip may be this wide, to spare a narrow one after it
  int64_t single_row_columns;  // or exactly this wide, if it has one row

  void (*multiply_strip)(const Strip& strip);
  void (*depthwise)(const DepthwiseRun& run);
  // A whole row of outputs, for 3 or 5 undilated taps across, a stride of 1 or 2 and less padding than taps.
  // `run.input` may point into the padding: only the columns in `inside`, counted from there, are read.
  void (*depthwise_row)(const DepthwiseRun& run, Range inside);
  // Transforms 6x6 pixels into a row of each of 36 planes, which it may write up to a whole vector. Returns
  // the largest magnitude in the corner planes: about one to ten times that of the largest pixel.
  float (*winograd_input)(const float* patch, int64_t row_stride, int64_t pixel_stride, int64_t channels,
                          float* planes, int64_t plane_stride);
  // Returns whether every sum was finite.
  bool (*winograd_output)(const WinogradTile& tile);
  void (*window_max)(const PixelWindow& window, float* out);
  void (*window_sum)(const PixelWindow& window, float factor, float* out);

  // The epilogue's activation, scale and shift, on rows that are `stride` apart; x may be y.
  void (*activate)(const float* x, float* y, int64_t rows, int64_t columns, int64_t stride,
                   const Epilogue& epilogue);
  // Column strides are 0 or 1, and `out` is dense.
  void (*binary)(BinaryOp op, MatrixView a, MatrixView b, int64_t rows, int64_t columns, float* out);
  // y = softmax(factor * x); x may be y.
  SoftmaxTotal (*softmax)(const float* x, float factor, int64_t count, float* y);
  // The index of the first largest element, leaving out NaN. `count` is from 1 to 2^24.
  int64_t (*first_largest)(const float* x, int64_t count);
  // It leaves out NaN too.
  float (*largest_magnitude)(const float* x, int64_t count);
  // `scale` and `bias` may be null.
  Moments (*layer_norm)(const float* x, const float* scale, const float* bias, float epsilon, int64_t count,
                        float* y);
  // out[r] = sum over c of matrix[r, c] * x[c]
  void (*dot_rows)(const float* matrix, int64_t stride, int64_t rows, int64_t columns, const float* x,
                   float* out);
  // out[c] = sum over r of weights[r] * matrix[r, c]
  void (*weigh_rows)(const float* matrix, int64_t stride, int64_t rows, int64_t columns, const float* weights,
                     float* out);
  // out[r, c] = sum over k below `taps`, which is 1, 2 or 4, of weights[r, k] * matrix[sources[r, k], c], on
  // dense matrices. One tap is copied, whatever its weight.
  void (*blend)(const float* matrix, int64_t columns, const int64_t* sources, const float* weights,
                int64_t taps, int64_t rows, float* out);
  // From a dense matrix to rows that are `stride` apart.
  void (*copy_rows)(const float* from, int64_t rows, int64_t columns, float* to, int64_t stride);
  void (*optimizer_step)(const OptimizerStep& step, Range elements);
  // sums[c] += sum over r of a[r, c] * b[r, c]
  void (*add_column_products)(MatrixView a, MatrixView b, int64_t rows, int64_t columns, float* sums);
  // Of each element; x may be y.
  void (*scale)(const float* x, float factor, float shift, int64_t count, float* y);

  void (*nearest_integers)(const float* x, bool halves_away, int64_t count, float* y);
  void (*quantize)(const float* x, const Quantizer& quantizer, int64_t count, float* y);
  std::span<const ElementFunction> functions;
  // As `softmax` and `first_largest`, down each column. Rows are `stride` apart, in y too, which may be x.
  void (*softmax_of_columns)(const float* x, int64_t stride, int64_t rows, int64_t columns,
                             bool takes_logarithm, float* y);
  void (*first_largest_of_columns)(const float* x, int64_t stride, int64_t rows, int64_t columns,
                                   int64_t* found);
  // out[c] = sum over the rows of weight * matrix[offset + c]
  void (*weigh_listed_rows)(const float* matrix, std::span<const WeightedRow> rows, int64_t columns,
                            float* out);
  // to[c, r] = from[r, c]
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride);

  void (*multiply_narrow)(const NarrowStrip& strip);
  // Makes a row's RoundedBlocks.
  void (*round_for_blocks)(const float* x, const NarrowLayout& layout, void* rounded);
  // Makes a panel of f32 of some rows of one that is narrow, but not quantised.
  void (*widen_panel)(const uint8_t* panel, const NarrowLayout& layout, Range depth, float* packed);
  void (*widen_halves)(const void* from, DType type, int64_t count, float* to);
  void (*round_to_f16)(const float* from, int64_t count, uint16_t* to);
  // `scale` may be null.
  void (*rms_norm)(const float* x, const float* scale, float epsilon, int64_t count, float* y);
  // As `fused_rotary`, on a row of two halves. `sign` is -1 if it negates.
  void (*rotate)(const float* x, const float* cosines, const float* sines, float sign, int64_t half,
                 float* y);
  void (*attend_to_stretch)(const KeyStretch& part);
  // Copies lines of 64 bytes past the cache. `to` starts one.
  void (*stream_lines)(const void* from, int64_t lines, void* to);
  // Returns the flops done. It reads and writes `kept`, so that the compiler cannot drop the work.
  int64_t (*saturate_multiply_add)(float* kept);
};

// The instruction sets that this CPU runs, the fastest first.
std::span<const VectorKernels> supported_vector_kernels();
inline const VectorKernels& best_vector_kernels() { return supported_vector_kernels().front(); }

}  // namespace pirogue::cpu::tuned
