#include <cmath>

#include "ir/support/error.h"
#include "tests/kernels/ops/case_files.h"

namespace pirogue::ops_test {
namespace {

TEST(BadData, IsHandledByThePlainKernels) { expect_bad_data_handled(reference_kernels()); }

TEST(BadData, IsHandledByTheTunedKernels) { expect_bad_data_handled(tuned_cpu_kernels()); }

TEST(BadData, CannotBeAnInfiniteIndex) {
  const auto slice_to_infinity = [] {
    evaluate("slice",
             {Tensor(DType::F32, {3}), Tensor::of<float>({1}, {0}), Tensor::of<float>({1}, {INFINITY})},
             {{"axes", Ints{0}}});
  };
  EXPECT_THAT(slice_to_infinity,
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("must hold integers, not inf")));
}

TEST(BadData, CannotOverflowThePaddedImageOfAConvolution) {
  const Answer dilated = parse_answer(
      "fused_conv2d(f32[1, 2, 2, 1], f32[1, 1, 9, 16]) {kernel_size = [3, 3], strides = [1, 1], dilations = "
      "[2147483647, 2147483647], paddings = [2147483647, 2147483647], groups = 1, columns = 1, panel_width = "
      "16}");
  EXPECT_THAT(difference(dilated, tuned_cpu_kernels()), ::testing::HasSubstr("which is too large"));
}

}  // namespace
}  // namespace pirogue::ops_test
