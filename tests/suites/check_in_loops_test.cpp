#include <gmock/gmock.h>

#include "pirogue/inspect.h"
#include "tests/suites/tested_device.h"
#include "tests/support/programs.h"

namespace pirogue::testing {
namespace {

TEST(CheckInLoops, FollowsARunOnAnyDeviceAndSaysInWhichTurnATieFlipped) {
  const std::string body = R"(%f = cast(%k) {dtype = "f32"}
      %terms = multiply(%x, %f)
      %s = sum(%terms) {axis = [1]}
      %whole = cast(%s) {dtype = "i64"}
      %next = add(%v, %whole))";
  const Model model(program_on(2, "%x = data() {name = \"x\"} : f32[1, 4] @m[_, p]\n" +
                                      loop_of(2, "%zero", "i64[1]", body)),
                    on_tested_device());
  // One rank sums these to 2^24 + 2. Two round each half to even, and get 2^24.
  const Inputs inputs = {{"x", Tensor::of<float>({1, 4}, {0x1p24F, 1, 1, 0})}};
  const CheckResult result = check_against_one_device(model, inputs, Session(model).run(inputs));
  EXPECT_TRUE(result.passed) << result.message;
  EXPECT_EQ(result.max_abs_error, 2);
  EXPECT_THAT(result.notes, ::testing::ElementsAre(::testing::HasSubstr(
                                "net.pir:10: cast in turn 2: rounding flipped a near tie")));
}

}  // namespace
}  // namespace pirogue::testing
