// Ties, NaN and infinities, where an op that works along a split dim could part from its one-rank result.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

#include "ir/host_tensor.h"
#include "pirogue/model.h"

namespace pirogue {
namespace {

using ::testing::ElementsAre;
using ::testing::NanSensitiveDoubleNear;
using ::testing::Pointwise;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Runs `op` on rows of five whose columns are split over `ranks`.
std::vector<double> along_split_rows(const std::string& op, int ranks, const std::vector<float>& values) {
  const Program program = Program::parse("mesh @m = [p = " + std::to_string(ranks) + R"(]
      program {
        %x = data() {name = "x"} : f32[?, 5] @m[_, p]
        %y = )" + op + R"(
        fetch(%y) {name = "y"}
      })");
  const Tensor x = Tensor::of({static_cast<int64_t>(values.size()) / 5, 5}, values);
  return to_doubles(Session(Model(program)).run({{"x", x}})[0]);
}

TEST(AlongASplitDim, TheFirstExtremeWinsAndNanLoses) {
  const std::vector<float> rows = {1,    3,     0,          3,    3,     //
                                   kNan, 1,     kNan,       2,    kNan,  //
                                   kNan, kNan,  kNan,       kNan, kNan,  //
                                   0,    1e-9F, -kInfinity, 0,    2e-9F};
  for (const int ranks : {1, 2, 3, 7}) {
    EXPECT_THAT(along_split_rows("argmax(%x)", ranks, rows), ElementsAre(1, 3, 0, 4)) << ranks;
    EXPECT_THAT(along_split_rows("argmin(%x)", ranks, rows), ElementsAre(2, 1, 0, 2)) << ranks;
  }
}

TEST(AlongASplitDim, NanAndInfinitiesSpreadAsOnOneRank) {
  const std::vector<float> rows = {1,          2,          kNan,       4,         5,  //
                                   1,          2,          3,          kInfinity, 5,  //
                                   -kInfinity, -kInfinity, -kInfinity, 1,         2};
  for (const std::string op : {"max(%x) {axis = 1}", "min(%x) {axis = 1}", "cumsum(%x)",
                               "cumsum(%x) {reverse = true}", "softmax(%x)", "logsumexp(%x) {axis = 1}"}) {
    for (const int ranks : {2, 3, 7}) {
      EXPECT_THAT(along_split_rows(op, ranks, rows),
                  Pointwise(NanSensitiveDoubleNear(1e-6), along_split_rows(op, 1, rows)))
          << op << " on " << ranks;
    }
  }
}

}  // namespace
}  // namespace pirogue
