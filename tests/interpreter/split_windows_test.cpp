// Windowed ops along a split dim: what they give, and the bytes that each rank receives for it.

#include <gmock/gmock.h>

#include <numeric>

#include "pirogue/model.h"

namespace pirogue {
namespace {

using ::testing::ElementsAre;

struct Outcome {
  std::vector<int8_t> values;
  std::vector<int64_t> received;
};

// Runs `op` on the bytes 0 to 13, as 2 rows of 7. `dims` is the sharding of both them and the result.
Outcome on_ranks(int ranks, const std::string& dims, const std::string& op,
                 const std::string& result = "i8[2, 7]") {
  const std::string text = "mesh @m = [p = " + std::to_string(ranks) + "] program {\n" +
                           "%x = data() {name = \"x\"} : i8[2, 7] @m" + dims + "\n" + "%y = " + op + " : " +
                           result + " @m" + dims + "\n" + "fetch(%y) {name = \"y\"} }";
  std::vector<int8_t> values(14);
  std::iota(values.begin(), values.end(), 0);
  Session session{Model(Program::parse(text))};
  const Tensor y = session.run({{"x", Tensor::of({2, 7}, values)}})[0];
  return {{y.values<int8_t>().begin(), y.values<int8_t>().end()}, session.bytes_received()};
}

TEST(SplitWindows, ARollPassesOnlyWhatCrossesAnEdge) {
  const Outcome columns = on_ranks(3, "[_, p]", "roll(%x) {shifts = 1, axis = 1}");
  EXPECT_THAT(columns.values, ElementsAre(6, 0, 1, 2, 3, 4, 5, 13, 7, 8, 9, 10, 11, 12));
  EXPECT_THAT(columns.received, ElementsAre(2, 2, 2));
  const Outcome flattened = on_ranks(2, "[p, _]", "roll(%x) {shifts = 1}");
  EXPECT_THAT(flattened.values, ElementsAre(13, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12));
  EXPECT_THAT(flattened.received, ElementsAre(1, 1));
}

TEST(SplitWindows, AFullCircleDoesNotRollTheShards) {
  // The shards have 3, 2 and 2 columns, so that a shift of 7 would show in each.
  const Outcome outcome = on_ranks(3, "[_, p]", "roll(%x) {shifts = [1, 7], axis = [0, 1]}");
  EXPECT_THAT(outcome.values, ElementsAre(7, 8, 9, 10, 11, 12, 13, 0, 1, 2, 3, 4, 5, 6));
  EXPECT_THAT(outcome.received, ElementsAre(0, 0, 0));
}

TEST(SplitWindows, ABackwardSliceFetchesOnlyItsItems) {
  const Outcome outcome =
      on_ranks(3, "[_, p]", "strided_slice(%x) {axes = 1, starts = -1, ends = -9, strides = -2}", "i8[2, 4]");
  EXPECT_THAT(outcome.values, ElementsAre(6, 4, 2, 0, 13, 11, 9, 7));
  EXPECT_THAT(outcome.received, ElementsAre(4, 2, 2));
}

}  // namespace
}  // namespace pirogue
