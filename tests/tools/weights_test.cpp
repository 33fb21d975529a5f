#include <nlohmann/json.hpp>

#include "pirogue/files.h"
#include "pirogue/program.h"
#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::HasSubstr;

class WeightTools : public ToolTest {
 protected:
  WeightTools() {
    scratch_.write("net.pir", R"(program {
      %x = data() {name = "x"} : f32[3, 512]
      %a = parameter() {name = "first"} : f32[512, 1024]
      %b = parameter() {name = "second"} : f32[1024, 512]
      %h = matmul(%x, %a)
      %r = gelu(%h)
      %y = matmul(%r, %b)
      fetch(%y) {name = "y"}
    })");
  }
};

TEST_F(WeightTools, NarrowAtLoadOrOnceIntoAFileThatCanStillBeSharded) {
  for (const auto& [format, bits] :
       {std::pair<std::string, double>("bf16", 16), {"int8", 8.3}, {"int4", 4.55}}) {
    const std::string narrowed = "net.pir --params random --weights " + format,
                      bytes_of = " --input random --check --json --output ";
    EXPECT_THAT(output_of("pir-opt " + narrowed + " -o net.pirb 2>&1"),
                HasSubstr("narrowed 2 weights from 4.19 MB to "));
    EXPECT_NEAR(scratch_.read("net.pirb").size(), bits * (1 << 17), 8000);
    const std::string split = " --mesh p=3 --shard 'first=[_,p]' --shard 'second=[p,_]'";
    const nlohmann::json summary =
        nlohmann::json::parse(output_of("pir-run net.pirb" + split + bytes_of + "saved"));
    EXPECT_EQ(summary["check"]["passed"], true);
    EXPECT_LT(summary["memory_bytes"][0], 1.25 * bits * (1 << 17) / 3 + 50000);
    output_of("pir-run " + narrowed + split + bytes_of + "loaded");
    EXPECT_EQ(scratch_.read("saved/y.npy"), scratch_.read("loaded/y.npy"));
  }
}

TEST_F(WeightTools, NarrowAWeightThatIsCutIntoParts) {
  for (const char* part :
       {"%p, %q = split(%w) {sections = [256, 256], axis = 2} %v = slice(%q) {axes = [0], starts = [0], ends "
        "= [1]}",
        "%p, %v = unbind(%w) {axis = 0}",
        "%p = reshape(%w) {shape = [512, 512]} %v = slice(%p) {axes = [0], starts = [64], ends = [320]}"}) {
    scratch_.write("parts.pir", std::string(R"(program {
      %x = data() {name = "x"} : f32[1, 256]
      %w = parameter() {name = "w"} : f32[2, 256, 512] )") +
                                    part + R"(
      %y = matmul(%x, %v)
      fetch(%y) {name = "y"}
    })");
    const nlohmann::json summary = nlohmann::json::parse(
        output_of("pir-run parts.pir --params random --input random --weights int8 --check --json"));
    EXPECT_EQ(summary["check"]["passed"], true);
    EXPECT_LT(summary["memory_bytes"][0], 256 * 512 * 1.2) << part;
  }
}

TEST_F(WeightTools, CheckAllowsForAnOutlierThatCoarsensItsBlock) {
  // The outliers meet rows of the weight that count for little, so they do not show in the result's size.
  scratch_.write("outlier.pir", R"(program {
    %x = data() {name = "x"} : f32[8, 64]
    %w = parameter() {name = "w"} : f32[64, 256]
    %shift = data() {name = "shift"} : f32[64]
    %h = add(%x, %shift)
    %y = matmul(%h, %w)
    fetch(%y) {name = "y"}
  })");
  std::vector<float> shift(64), weight(64 * 256);
  shift[3] = shift[40] = 300;
  for (size_t i = 0; i < weight.size(); ++i)
    weight[i] = shift[i / 256] != 0 ? 0 : static_cast<float>(i * 7 % 15) - 7;
  write_npy(Tensor::wrap(DType::F32, {64}, shift.data()), scratch_.path("shift.npy"));
  Program program = Program::load(scratch_.path("outlier.pir"));
  program.set_weight("w", Tensor::wrap(DType::F32, {64, 256}, weight.data()));
  program.save(scratch_.path("outlier.pirb"));
  const nlohmann::json summary = nlohmann::json::parse(output_of(
      "pir-run outlier.pirb --input x=random --input shift=shift.npy --weights int4 --check --json"));
  EXPECT_EQ(summary["check"]["passed"], true);
}

TEST_F(WeightTools, AutoCountsTheirNarrowBytes) {
  const std::string planned = "pir-opt net.pir --auto --ranks 2 --memory-limit 400kB";
  expect_refusal(planned, "no plan on 2 ranks fits");
  EXPECT_THAT(output_of(planned + " --weights int4"), HasSubstr("dequantize_blocks"));
}

}  // namespace
}  // namespace pirogue
