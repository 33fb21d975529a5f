#include <nlohmann/json.hpp>

#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

class Steps : public ToolTest {
 protected:
  nlohmann::json summary(const std::string& options) {
    scratch_.write("steps.pir", R"(mesh @m = [p = 2]
        program {
          %before = state() {name = "runs"} : i64[]
          %runs = increment(%before)
          set_state(%runs) {name = "runs"}
          %noise = gaussian() {shape = [4]} : @m[p]
          %top = max(%noise)
          fetch(%runs) {name = "runs"}
          fetch(%noise) {name = "noise"}
          fetch(%top) {name = "top"}
        })");
    return nlohmann::json::parse(output_of("pir-run steps.pir --json " + options));
  }
};

TEST_F(Steps, GiveTheHistoryOfEachOutputOfOneElement) {
  const nlohmann::json three = summary("--steps 3 --seed 18446744073709551615 --check");
  EXPECT_EQ(three["history"]["runs"], nlohmann::json({1, 2, 3}));
  EXPECT_FALSE(three["history"].contains("noise"));
  const nlohmann::json tops = three["history"]["top"];
  EXPECT_NE(tops[0], tops[1]);
  EXPECT_EQ(three["check"]["passed"], true);
  EXPECT_EQ(three["check"]["notes"], nlohmann::json::array());
  EXPECT_EQ(summary("--steps 2 --seed 18446744073709551615")["history"]["top"][1], tops[1]);
  EXPECT_NE(summary("--steps 2")["history"]["top"][1], tops[1]);
  EXPECT_FALSE(summary("").contains("history"));
  EXPECT_THAT(output_of("pir-run steps.pir --steps 5"), testing::HasSubstr("runs : i64[] = [5]"));
}

TEST_F(Steps, RefuseCountsThatMakeNoSense) {
  expect_refusal("pir-run steps.pir --steps 0", "--steps must be a whole number from 1");
  expect_refusal("pir-run steps.pir --seed=-1", "--seed must be a whole number from 0");
}

}  // namespace
}  // namespace pirogue
