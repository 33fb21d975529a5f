// A real text detector, with its image split by height.

#include <gtest/gtest.h>
#include <unistd.h>

#include "pirogue/inspect.h"
#include "tests/support/page_of_text.h"
#include "tests/support/published.h"

namespace pirogue {
namespace {

const std::string kDetector = published_model("ppocr_v3_det");

Inputs page(int64_t height) { return {{"x", page_of_text(height)}}; }

class SplitImage : public ::testing::Test {
 protected:
  void SetUp() override {
    if (access(kDetector.c_str(), R_OK) != 0) GTEST_SKIP() << "there is no " << kDetector;
  }

  static Model detector() {
    Program program = Program::load(kDetector);
    program.shard("x", Mesh::parse("h=4"), "[_, _, h, _]");
    return Model(program);
  }
};

TEST_F(SplitImage, GivesTheResultOfOneDevice) {
  const Model model = detector();
  // The coarsest map has 5 rows, or 3: shards are uneven or empty, and halos wider than a shard.
  for (const int64_t height : {160, 96}) {
    const std::vector<Tensor> outputs = Session(model).run(page(height));
    const std::span<const float> scores = outputs.at(0).values<float>();
    EXPECT_GT(*std::max_element(scores.begin(), scores.end()), 0.9);
    EXPECT_LT(*std::min_element(scores.begin(), scores.end()), 0.1);
    const CheckResult check = check_against_one_device(model, page(height), outputs);
    EXPECT_TRUE(check.passed) << check.message;
  }
}

// Halos and channel means are as large for any height. A feature map that was gathered would not be.
TEST_F(SplitImage, MovesNoMoreForATallerImage) {
  Session session(detector());
  session.run(page(256));
  const std::vector<int64_t> received = session.bytes_received();
  EXPECT_GT(received.at(0), 0);
  session.run(page(512));
  EXPECT_EQ(session.bytes_received(), received);
}

}  // namespace
}  // namespace pirogue
