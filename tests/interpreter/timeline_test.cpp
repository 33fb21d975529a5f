#include "interpreter/inspect/timeline.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace pirogue {
namespace {

constexpr std::string_view kProduct = R"(program {
  %x = data() {name = "x"} : f32[3, 5]
  %y = matmul(%x, %x) {transpose_y = true}
  %z = relu(%y)
  fetch(%z) {name = "z"}
})";

// Twice the product, with a wait and the relu inside it.
RankRecord nested_record() {
  const Module module = parse_module(kProduct, "product.pir");
  Timeline timeline;
  for (int run = 0; run < 2; ++run) {
    const int64_t begin = Timeline::now();
    {
      const TimedSpan outer(&timeline, module, module.body.ops[1]);
      { const TimedSpan wait = TimedSpan::waiting(&timeline); }
      const TimedSpan inner(&timeline, module, module.body.ops[2]);
    }
    timeline.add_run(begin);
  }
  return timeline.record();
}

TEST(Timeline, CountsEachMomentOnce) {
  const RankRecord record = nested_record();
  ASSERT_EQ(record.entries.size(), 2);
  ASSERT_EQ(record.spans.size(), 6);
  const auto length = [&](int span) { return record.spans[span].end - record.spans[span].begin; };
  const RankRecord::Entry& product = record.entries[0];
  EXPECT_EQ(product.calls, 2);
  EXPECT_EQ(product.flops, 2 * (2 * 3 * 5 * 3));
  EXPECT_EQ(product.waited, length(1) + length(4));
  EXPECT_EQ(record.entries[1].time, length(2) + length(5));
  EXPECT_EQ(product.time + product.waited + record.entries[1].time, length(0) + length(3));
}

TEST(Timeline, ARecordSurvivesItsWayToAnotherProcess) {
  RankRecord record = nested_record();
  record.rank = 3;
  const std::string bytes = encode_record(record);
  const RankRecord decoded = decode_record(bytes);
  EXPECT_EQ(decoded.rank, 3);
  EXPECT_EQ(decoded.entries.at(1).location, "product.pir:4");
  EXPECT_EQ(decoded.spans.at(1).entry, RankRecord::kWaiting);
  EXPECT_EQ(decoded.runs.at(1).end, record.runs[1].end);
  EXPECT_THROW(decode_record(bytes.substr(0, bytes.size() - 1)), Error);
}

}  // namespace
}  // namespace pirogue
