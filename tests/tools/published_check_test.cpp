#include <filesystem>

#include "tests/support/published.h"
#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using PublishedCheck = ToolTest;

// One with batch norms and squeezes, and one that ends in non-max suppression.
TEST_F(PublishedCheck, PassesUnderAutoOnTwoRanks) {
  if (!std::filesystem::exists(published_model(""))) GTEST_SKIP() << "there is no " << published_model("");
  for (const std::string model :
       {"ppocr_v2_cls --input random:1x3x48x192", "blazeface --input random:1x3x128x128"}) {
    EXPECT_THAT(output_of("pir-run " + published_model(model) + " --mesh p=2 --auto --check"),
                testing::HasSubstr("check     passed"));
  }
}

}  // namespace
}  // namespace pirogue
