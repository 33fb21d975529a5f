// Sorts, searches, scans and scatters: the ops in which the order of elements matters. Their sizes cross the
// kernels' tiles, and random floats are multiples of 1/8, so that they tie often.

#include <cmath>

#include "ir/host_tensor.h"
#include "tests/cuda/kernels/harness.h"

namespace pirogue::device_test {
namespace {

using Order = DeviceTest;

TEST_F(Order, SortsLinesOfEveryLength) {
  for (const char* dims : {"700, 3", "5, 1", "3, 33", "2, 1024", "1, 1025", "2, 9001"}) {
    expect_as_reference("argsort", fmt::format("f32[{}]", dims));
  }
  expect_as_reference("argsort", "f16[2, 1100, 3] {axis = 1, descending = true}");
  expect_as_reference("argsort", "i64[1300] in -100000..100000 {descending = true}");
  expect_as_reference("argsort", "f64[40, 3] {axis = 0}");
}

TEST_F(Order, FindsTheTopOfAVocabulary) {
  expect_as_reference("topk", "f32[1, 50257] in -900..900 {k = 50}");
  expect_as_reference("topk", "bf16[2, 9220] {k = 7, largest = false}");
  expect_as_reference("topk", "i32[2100, 2] {k = 1500, axis = 0}");
  expect_as_reference("argmax", "f32[2, 50257] in -900..900");
  expect_as_reference("argmin", "f16[2, 4097, 3] in -90..90 {axis = 1, dtype = \"i32\"}");
  expect_as_reference("argmax", "i32[17, 8200] {axis = 0}");
  for (const int length : {17, 100, 600, 2048})
    expect_as_reference("argmax", fmt::format("i64[3, {}] in -300..300", length));
}

TEST_F(Order, RanksNanZerosAndLimitsAsTheCpuDoes) {
  const float nan = NAN, inf = INFINITY;
  const Tensor floats = Tensor::of<float>(
      {4, 6}, {0.0F, -0.0F, nan,  -inf, -nan, inf, nan,   nan,  nan,     nan,    nan,  nan,
               nan,  -inf,  -inf, nan,  -inf, nan, -0.0F, 0.0F, -1e-45F, 1e-45F, 0.0F, -0.0F});
  const Tensor integers =
      Tensor::of<int64_t>({2, 3}, {INT64_MAX, INT64_MIN, INT64_MAX, INT64_MIN, INT64_MIN, INT64_MIN});
  for (const Tensor& x : {floats, converted(floats, DType::F64), converted(floats, DType::F16), integers}) {
    for (const char* op : {"argmax", "argmin", "argsort"}) EXPECT_EQ(difference_of({op, {x}}), "") << op;
    EXPECT_EQ(difference_of({"topk", {x}, {{"k", 3}}}), "");
  }
}

TEST_F(Order, ScansLongLines) {
  for (const char* attrs :
       {"", ", reverse = true", ", exclusive = true", ", exclusive = true, reverse = true"}) {
    for (const char* type : {"f32[2, 2500]", "i32[3, 200, 2]", "c64[1, 300]"})
      expect_as_reference("cumsum", fmt::format("{} {{axis = 1{}}}", type, attrs));
    expect_as_reference("cumprod", fmt::format("i64[2, 1100] in 1..3 {{dim = 1{}}}", attrs));
    expect_as_reference("cumprod", fmt::format("f32[2, 40] in 0.5..1.5 {{dim = 1{}}}", attrs));
  }
  expect_as_reference("cumsum", "f32[17, 8200] {axis = 0}");
  expect_as_reference("sum_segments", "f32[2, 1500] {axis = 1, bounds = [0, 1200, 1200, 1500]}");
  expect_as_reference("cumsum_segments",
                      "f32[2, 1500], f32[2, 3] {axis = 1, bounds = [0, 1200, 1200, 1500]}");
}

TEST_F(Order, AppliesRepeatedUpdatesInTurn) {
  expect_as_reference("scatter", "f32[9, 5], i64[1500] in -9..9, f32[1500, 5]");
  expect_as_reference("scatter", "f16[40, 3], i32[70] in 0..30, f16[70, 3] {overwrite = false}");
  expect_as_reference("scatter", "f32[4, 3], i64[0], f32[0, 3]");
  expect_as_reference("scatter",
                      "f32[4, 3], i64[50] in 0..12, f32[50, 3] {part_offset = 5, global_size = 12}");
  expect_as_reference("scatter_nd_add", "f32[3, 4, 2], i32[1100, 2] in -3..3, f32[1100, 2]");
  expect_as_reference("scatter_nd_add", "f32[3, 2], i32[5, 0], f32[5, 3, 2]");
  for (const char* reduce : {"assign", "add", "mul", "mean", "amin", "amax"}) {
    for (const char* type : {"f32", "i32"}) {
      for (const bool include_self : {false, true}) {
        expect_as_reference("put_along_axis",
                            fmt::format("{0}[4, 6, 3], i64[3, 9, 2] in -6..5, {0}[4, 9, 3] {{axis = 1, "
                                        "reduce = \"{1}\", include_self = {2}}}",
                                        type, reduce, include_self));
      }
    }
  }
}

// In any other order the 1 would survive.
TEST_F(Order, AddsUpdatesWithTheCpusRounding) {
  EXPECT_EQ(difference_of({"scatter_nd_add",
                           {Tensor::of<float>({1}, {0}), Tensor::of<int64_t>({3, 1}, {0, 0, 0}),
                            Tensor::of<float>({3}, {1, 1e9F, -1e9F})},
                           {},
                           {Tensor::of<float>({1}, {0})}}),
            "");
}

}  // namespace
}  // namespace pirogue::device_test
