#include <nlohmann/json.hpp>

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

TEST_F(WeightTools, AutoCountsTheirNarrowBytes) {
  const std::string planned = "pir-opt net.pir --auto --ranks 2 --memory-limit 400kB";
  expect_refusal(planned, "no plan on 2 ranks fits");
  EXPECT_THAT(output_of(planned + " --weights int4"), HasSubstr("dequantize_blocks"));
}

}  // namespace
}  // namespace pirogue
