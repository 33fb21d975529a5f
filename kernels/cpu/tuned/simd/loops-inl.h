// Every loop, and their table. The includer supplies what vec-inl.h declares.

// A whole vector, or the ragged end of a row.
HWY_INLINE Vec load_up_to(const float* from, int64_t count) {
  return count >= kLanes ? load(from) : load_first(from, count);
}

HWY_INLINE void store_up_to(Vec value, float* to, int64_t count) {
  if (count >= kLanes) {
    store(value, to);
  } else {
    store_first(value, to, count);
  }
}

// Calls body(index, lanes) along a row. Inlining makes `lanes` a constant for all but the ragged end.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, kLanes);
  if (index < count) body(index, count - index);
}

// The same, for a body that may be repeated: a last vector that overlaps is cheaper than a ragged one.
template <class Body>
HWY_INLINE void for_overlapping_vectors(int64_t count, const Body& body) {
  if (count < kLanes) return body(0, count);
  for (int64_t index = 0; index + kLanes < count; index += kLanes) body(index, kLanes);
  body(count - kLanes, kLanes);
}

// clang-format off
#include "kernels/cpu/tuned/simd/maths-inl.h"
#include "kernels/cpu/tuned/simd/sums-inl.h"
#include "kernels/cpu/tuned/simd/gemm-inl.h"
#include "kernels/cpu/tuned/simd/rows-inl.h"
#include "kernels/cpu/tuned/simd/functions-inl.h"
#include "kernels/cpu/tuned/simd/columns-inl.h"
#include "kernels/cpu/tuned/simd/integers-inl.h"
#include "kernels/cpu/tuned/simd/narrow-inl.h"
#include "kernels/cpu/tuned/simd/decoder-inl.h"
#include "kernels/cpu/tuned/simd/training-inl.h"
#include "kernels/cpu/tuned/simd/machine-inl.h"
#include "kernels/cpu/tuned/simd/window-inl.h"
#include "kernels/cpu/tuned/simd/winograd-inl.h"
// clang-format on

constexpr VectorKernels kLoops = {
    .name = "",
    .strip_columns = kTileVectors * kLanes,
    .last_strip_columns = kLastTileVectors * kLanes,
    .single_row_columns = kSingleRowVectors * kLanes,
    .multiply_strip = multiply_strip,
    .depthwise = depthwise,
    .depthwise_row = depthwise_row,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .window_max = window_max,
    .window_sum = window_sum,
    .activate = activate,
    .binary = binary,
    .softmax = softmax,
    .first_largest = first_largest,
    .largest_magnitude = largest_magnitude,
    .layer_norm = layer_norm,
    .dot_rows = dot_rows,
    .weigh_rows = weigh_rows,
    .blend = blend,
    .copy_rows = copy_rows,
    .optimizer_step = optimizer_step,
    .add_column_products = add_column_products,
    .scale = scale_and_shift,

    .nearest_integers = nearest_integers,
    .quantize = quantize,
    .functions = kFunctions,
    .softmax_of_columns = softmax_of_columns,
    .first_largest_of_columns = first_largest_of_columns,
    .weigh_listed_rows = weigh_listed_rows,
    .transpose = transpose,
    .multiply_narrow = multiply_narrow<false>,
    .round_for_blocks = round_for_blocks,
    .widen_panel = widen_panel,
    .widen_halves = widen_halves,
    .round_to_f16 = round_to_f16,
    .rms_norm = rms_norm,
    .rotate = rotate,
    .attend_to_stretch = attend_to_stretch,
    .stream_lines = stream_lines,
    .saturate_multiply_add = saturate_multiply_add,
};
