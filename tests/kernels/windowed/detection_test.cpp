#include <cmath>
#include <random>

#include "tests/kernels/windowed/expect.h"

namespace pirogue::windowed_test {
namespace {

// The first two overlap by 3/5, and the third lies apart.
const Floats kBoxes = {0, 0, 4, 1, 1, 0, 5, 1, 7, 0, 8, 1};

Attrs keeping(int64_t count, double above = 0.25) {
  return {{"score_threshold", above}, {"nms_top_k", -1}, {"keep_top_k", count}, {"background_label", -1}};
}

TEST(MulticlassNms, SuppressesWithinAClass) {
  const Operands operands = {floats({1, 3, 4}, kBoxes),
                             floats({1, 2, 3}, {0.5, 0.75, 0.375, 0.875, 0, 0.25})};
  const std::vector<Tensor> found = evaluate("multiclass_nms3", operands, keeping(-1));
  EXPECT_TRUE(holds(found[0], {3, 6}, {0, 0.75, 1, 0, 5, 1, 0, 0.375, 7, 0, 8, 1, 1, 0.875, 0, 0, 4, 1}));
  EXPECT_EQ(found[0].lod(), (Lod{{0, 3}}));
  EXPECT_TRUE(holds(found[1], {3, 1}, {1, 2, 0}));
  EXPECT_TRUE(holds(found[2], {1}, {3}));
  // The best are kept, and still listed by class.
  EXPECT_TRUE(holds(evaluate("multiclass_nms3", operands, keeping(2))[1], {2, 1}, {1, 0}));
}

// Most boxes are suppressed and many scores tie, so the search for the best goes on for several rounds.
TEST(MulticlassNms, FindsWhatSuppressingEachClassAloneDoes) {
  constexpr int64_t kCount = 900, kClasses = 3, kLooked = 800;
  std::mt19937 random(1);
  Floats boxes, scores;
  for (int64_t box = 0; box < kCount; ++box) {
    const double left = random() % 40;
    boxes.insert(boxes.end(), {left, 0, left + 4, 1});
  }
  std::generate_n(std::back_inserter(scores), kClasses * kCount, [&] { return 1 + random() % 200; });
  std::vector<std::tuple<double, int64_t, int64_t>> kept;  // the negated score, the label and the box
  for (int64_t label = 0; label < kClasses; ++label) {
    Ints order(kCount), own;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int64_t box) { return scores[label * kCount + box]; });
    for (const int64_t box : std::span(order).first(kLooked)) {
      // Boxes that are 2 apart overlap by a third.
      if (std::ranges::any_of(
              own, [&](int64_t other) { return std::fabs(boxes[4 * box] - boxes[4 * other]) <= 2; }))
        continue;
      kept.emplace_back(-scores[label * kCount + box], label, own.emplace_back(box));
    }
  }
  std::ranges::sort(kept);
  for (const int64_t wanted : {std::ssize(kept), std::ssize(kept) - 2, int64_t{5}}) {
    kept.resize(wanted);
    auto by_label = kept;
    std::ranges::stable_sort(by_label, {}, [](const auto& found) { return std::get<1>(found); });
    Floats indices;
    for (const auto& found : by_label) indices.push_back(static_cast<double>(std::get<2>(found)));
    Attrs attrs = keeping(wanted);
    attrs.set("nms_top_k", kLooked);
    EXPECT_TRUE(
        holds(evaluate("multiclass_nms3",
                       {floats({1, kCount, 4}, boxes), floats({1, kClasses, kCount}, scores)}, attrs)[1],
              {wanted, 1}, indices));
  }
}

TEST(MulticlassNms, TakesBoxesByClass) {
  const Operands operands = {floats({3, 1, 4}, kBoxes), floats({3, 1}, {0.5, 0.75, 0.875}), list({1, 0, 2})};
  const std::vector<Tensor> found = evaluate("multiclass_nms3", operands, keeping(-1));
  EXPECT_TRUE(holds(found[1], {3, 1}, {0, 1, 2}));
  EXPECT_TRUE(holds(found[2], {3}, {1, 0, 2}));
  EXPECT_TRUE(refuses("multiclass_nms3", {operands[0], operands[1], list({2, 2})}, keeping(-1),
                      "does not fit the 3 boxes"));
}

TEST(MulticlassNms, FindingNothingDependsOnTheVersion) {
  const Operands operands = {floats({1, 3, 4}, kBoxes), floats({1, 1, 3}, {0, 0, 0})};
  Attrs attrs = keeping(5);
  EXPECT_TRUE(holds(run("multiclass_nms3", operands, attrs), {0, 6}, {}));
  attrs.set("return_index", false);
  const Tensor placeholder = run("multiclass_nms3", operands, attrs);
  EXPECT_TRUE(holds(placeholder, {1, 1}, {-1}));
  EXPECT_EQ(placeholder.lod(), (Lod{{0, 1}}));
}

TEST(MatrixNms, LowersScores) {
  EXPECT_TRUE(holds(
      run("matrix_nms", {floats({1, 3, 4}, kBoxes), floats({1, 1, 3}, {0.5, 0.75, 0.375})}, keeping(-1)),
      {3, 6}, {0, 0.75, 1, 0, 5, 1, 0, 0.375, 7, 0, 8, 1, 0, 0.2, 0, 0, 4, 1}));
}

TEST(Nms, KeepsTheEarlier) {
  EXPECT_TRUE(holds(run("nms", {floats({3, 4}, kBoxes)}, {{"threshold", 0.5}}), {2}, {0, 2}));
  EXPECT_TRUE(holds(run("nms", {floats({3, 4}, kBoxes)}, {{"threshold", 0.7}}), {3}, {0, 1, 2}));
}

TEST(PriorBox, OrdersItsShapes) {
  const Operands operands = {counting({1, 1, 1, 1}), counting({1, 1, 10, 10})};
  Attrs attrs = {{"min_sizes", 2}, {"max_sizes", 8}, {"aspect_ratios", 4}, {"flip", false}};
  EXPECT_TRUE(holds(run("prior_box", operands, attrs), {1, 1, 3, 4},
                    {0.4, 0.4, 0.6, 0.6, 0.3, 0.45, 0.7, 0.55, 0.3, 0.3, 0.7, 0.7}));
  attrs.set("min_max_aspect_ratios_order", true);
  EXPECT_TRUE(holds(run("prior_box", operands, attrs), {1, 1, 3, 4},
                    {0.4, 0.4, 0.6, 0.6, 0.3, 0.3, 0.7, 0.7, 0.3, 0.45, 0.7, 0.55}));
}

TEST(BoxCoder, DecodesWhatItEncodes) {
  const Tensor prior = floats({1, 4}, {0, 0, 2, 4});
  Attrs attrs = {{"variance", Floats{0.5, 0.5, 2, 2}}};
  const Tensor code = run("box_coder", {prior, std::nullopt, floats({1, 4}, {1, 0, 5, 4})}, attrs);
  EXPECT_TRUE(holds(code, {1, 1, 4}, {2, 0, std::log(2) / 2, 0}));
  attrs.set("code_type", "decode_center_size");
  EXPECT_TRUE(holds(run("box_coder", {prior, std::nullopt, code}, attrs), {1, 1, 4}, {1, 0, 5, 4}));
  EXPECT_TRUE(refuses("box_coder", {prior, std::nullopt, counting({1, 2, 4})}, attrs, "targets and priors"));
}

TEST(YoloBox, ZeroesWhatIsUnsure) {
  const Tensor head = floats({1, 6, 1, 2}, {0, 0, 0, 0, 0, 0, 0, 0, -9, 0, 0, 0});
  const std::vector<Tensor> decoded =
      evaluate("yolo_box", {head, Tensor::of<int32_t>({1, 2}, {32, 64})}, {{"anchors", Ints{8, 4}}});
  EXPECT_TRUE(holds(decoded[0], {1, 2, 4}, {0, 0, 0, 0, 44, 14, 52, 18}));
  EXPECT_TRUE(holds(decoded[1], {1, 2, 1}, {0, 0.25}));
}

}  // namespace
}  // namespace pirogue::windowed_test
