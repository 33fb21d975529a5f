// Pooling, resizing and sampling, beyond what the ops' examples reach.

#include <cmath>

#include "tests/cuda/kernels/harness.h"

namespace pirogue::device_test {
namespace {

using Images = DeviceTest;

TEST_F(Images, PoolWindowsOfEverySize) {
  for (const char* format : {"NCHW", "NHWC"}) {
    for (const char* kind : {"max", "avg"}) {
      for (const char* window :
           {"kernel_size = [1, 1], global_pooling = true", "kernel_size = [3, 2], adaptive = true",
            "kernel_size = [9, 7], strides = [4, 5], paddings = [3, 2], ceil_mode = true, exclusive = "
            "false"}) {
        expect_as_reference(
            "pool2d", fmt::format("f32[2, 13, 37, 11] {{data_format = \"{}\", pooling_type = \"{}\", {}}}",
                                  format, kind, window));
      }
    }
  }
  expect_as_reference("pool2d",
                      "f16[1, 3, 50, 41] {pooling_type = \"avg\", kernel_size = [1, 1], adaptive = true}");
  expect_as_reference("max_pool2d_with_index",
                      "f32[1, 3, 50, 41] {kernel_size = [25, 41], strides = [25, 1]}");
}

TEST_F(Images, PoolFindsTheCpusNan) {
  Tensor x(DType::F32, {1, 1, 20, 20});
  for (const int at : {3, 77, 250}) x.values<float>()[at] = NAN;
  x.values<float>()[399] = 5;
  EXPECT_EQ(difference_of({"max_pool2d_with_index", {x}, {{"kernel_size", Ints{20, 20}}}}), "");
}

TEST_F(Images, ResizeInBothLayouts) {
  for (const char* op : {"nearest_interp", "bilinear_interp", "bicubic_interp"}) {
    for (const char* format : {"NCHW", "NHWC"}) {
      for (const char* type : {"f32", "f16"})
        expect_as_reference(
            op, fmt::format("{}[2, 5, 6, 8] {{data_format = \"{}\", out_h = 11, out_w = 4}}", type, format));
    }
  }
}

TEST_F(Images, SampleManyChannels) {
  expect_as_reference("grid_sample", "f32[2, 19, 5, 6], f32[2, 20, 17, 2]");
  expect_as_reference(
      "roi_align",
      "f32[3, 5, 9, 9], f32[12, 4] in 0..9, i64[3] in 4..5 {pooled_height = 3, pooled_width = 2}");
}

}  // namespace
}  // namespace pirogue::device_test
