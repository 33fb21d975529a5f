#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Pipeline : public ToolTest {
 protected:
  void SetUp() override {
    scratch_.write("net.pir", R"(mesh @m = [p = 2]
        program {
          %x = data() {name = "x"} : f32[8, 64] @m[_, p]
          %w = parameter() {name = "w"} : f32[64, 32] @m[p, _]
          %h = matmul(%x, %w)
          %s = sin(%h) : @m[_, _]
          %y = cos(%s)
          fetch(%y) {name = "y"}
        })");
  }
};

TEST_F(Pipeline, IsShownWholeForAnyDeviceAndPrecision) {
  EXPECT_THAT(output_of("pir-opt net.pir --passes all"),
              AllOf(HasSubstr("pack_matrix"), Not(HasSubstr("bf16"))));
  EXPECT_THAT(output_of("pir-opt net.pir --passes all --device cuda --precision bf16 --rank 1"),
              AllOf(HasSubstr("fused_matmul"), HasSubstr("bf16[8, 32]"), HasSubstr("await"),
                    HasSubstr("elementwise_chain"), Not(HasSubstr("pack_matrix"))));
}

TEST_F(Pipeline, ListsTheMovesOfTheRunsPrecision) {
  // The other rank's 8 by 32 terms, of two bytes each.
  EXPECT_THAT(output_of("pir-run net.pir --params random --input random --verbose --precision bf16"),
              AllOf(HasSubstr("received  512 B on each"), Not(HasSubstr("KiB"))));
}

}  // namespace

}  // namespace pirogue
