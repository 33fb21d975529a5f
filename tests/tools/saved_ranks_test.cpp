// The programs of all ranks, saved by pir-opt and run as threads.

#include "pirogue/pirogue.h"
#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using SavedRanks = ToolTest;

TEST_F(SavedRanks, HaveTheirMovesWhateverThePasses) {
  scratch_.write("scan.pir", R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[4] @m[p]
      %y = cumsum(%x) {axis = 0} : f32[4] @m[p]
      fetch(%y) {name = "y"}
    })");
  write_npy(Tensor::of<float>({4}, {1, 2, 3, 4}), scratch_.path("x.npy"));
  for (const std::string passes : {"none", "complete-sharding"}) {
    output_of("pir-opt scan.pir --passes " + passes + " -o 'scan.{rank}.pirb'");
    EXPECT_THAT(output_of("pir-run 'scan.{rank}.pirb' --input x.npy"), testing::HasSubstr("[1, 3, 6, 10]"));
  }
}

TEST_F(SavedRanks, AreRefusedTogetherIfOneElementOfAWeightDiffers) {
  Program program = Program::parse(R"(mesh @m = [p = 2]
    program {
      %w = parameter() {name = "w"} : f32[4096] @m[p]
      fetch(%w) {name = "y"}
    })");
  std::vector<float> weight(4096);
  program.set_weight("w", Tensor::of({4096}, weight));
  program.save(scratch_.path("old.pirb"));
  weight.back() = 1;
  program.set_weight("w", Tensor::of({4096}, weight));
  program.save(scratch_.path("new.pirb"));

  output_of("pir-opt old.pirb -o 'w.{rank}.pirb'");
  output_of("pir-run 'w.{rank}.pirb'");
  output_of("pir-opt new.pirb --rank 1 -o w.1.pirb");
  expect_refusal("pir-run 'w.{rank}.pirb'", "w.1.pirb");
}

}  // namespace
}  // namespace pirogue
