#include "tests/kernels/windowed/expect.h"

namespace pirogue::windowed_test {
namespace {

constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

Attrs stepping(int64_t start, int64_t end, int64_t stride) {
  return {{"axes", 0}, {"starts", start}, {"ends", end}, {"strides", stride}};
}

// Python's rule, as a loop.
Floats python_items(int64_t size, int64_t start, int64_t end, int64_t stride) {
  if (start < 0) start += size;
  if (end < 0) end += size;
  Floats items;
  for (int64_t i = stride > 0 ? std::max<int64_t>(start, 0) : std::min(start, size - 1);
       i >= 0 && i < size && (stride > 0 ? i < end : i > end); i += stride) {
    items.push_back(static_cast<double>(i));
  }
  return items;
}

TEST(StridedSlice, SlicesAsPythonDoes) {
  for (const int64_t size : {0, 1, 4}) {
    for (int64_t start = -6; start <= 5; ++start) {
      for (int64_t end = -6; end <= 5; ++end) {
        for (const int64_t stride : {-3, -1, 1, 2}) {
          const Floats items = python_items(size, start, end, stride);
          ASSERT_TRUE(holds(run("strided_slice", {counting({size})}, stepping(start, end, stride)),
                            {static_cast<int64_t>(items.size())}, items))
              << size << " items, " << start << ":" << end << ":" << stride;
        }
      }
    }
  }
}

TEST(StridedSlice, TakesTheLargestBoundsAndStrides) {
  EXPECT_TRUE(holds(run("strided_slice", {counting({3})}, stepping(-kHuge, kHuge, 1)), {3}, {0, 1, 2}));
  EXPECT_TRUE(holds(run("strided_slice", {counting({3})}, stepping(1, kHuge, kHuge)), {1}, {1}));
  EXPECT_TRUE(holds(run("strided_slice", {counting({3})}, stepping(kHuge, -kHuge, -kHuge)), {1}, {2}));
}

TEST(StridedSlice, TakesItsListsAsOperands) {
  EXPECT_TRUE(
      holds(run("strided_slice", {counting({2, 3}), list({-1}), list({-9}), list({-2})}, {{"axes", 1}}),
            {2, 2}, {2, 0, 5, 3}));
}

TEST(StridedSlice, RefusesBadLists) {
  EXPECT_TRUE(refuses("strided_slice", {counting({3})}, stepping(0, 3, 0), "must not hold 0"));
  EXPECT_TRUE(
      refuses("strided_slice", {counting({3}), list({0, 0})}, stepping(0, 3, 1), "starts must have 1 items"));
  EXPECT_TRUE(refuses("strided_slice", {counting({})}, stepping(0, 3, 1), "out of range"));
  EXPECT_TRUE(
      refuses("slice", {counting({3}), list({0, 0}), list({1, 1})}, {{"axes", Ints{0, -1}}}, "twice"));
}

TEST(Slice, DropsDims) {
  const auto item = [](int64_t start, int64_t end) {
    return Attrs{{"axes", 0}, {"starts", start}, {"ends", end}, {"decrease_axis", 0}};
  };
  EXPECT_TRUE(holds(run("slice", {counting({3, 2})}, item(1, 2)), {2}, {2, 3}));
  EXPECT_TRUE(holds(run("slice", {counting({3})}, item(-1, 0)), {}, {2}));
  EXPECT_TRUE(refuses("slice", {counting({3})}, item(0, 2), "2 items are taken"));
  EXPECT_TRUE(refuses("slice", {counting({3})}, item(3, 4), "0 items are taken"));
}

TEST(Roll, WrapsAndAddsUpShifts) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(holds(run("roll", {x}, {{"shifts", 1}, {"axis", 1}}), {2, 3}, {2, 0, 1, 5, 3, 4}));
  EXPECT_TRUE(holds(run("roll", {x}, {{"shifts", -7}, {"axis", -1}}), {2, 3}, {1, 2, 0, 4, 5, 3}));
  EXPECT_TRUE(
      holds(run("roll", {x, list({1, 3, 1})}, {{"axis", Ints{1, 0, -1}}}), {2, 3}, {4, 5, 3, 1, 2, 0}));
  // The largest integer is 1 more than a multiple of 3.
  EXPECT_TRUE(
      holds(run("roll", {counting({3}), list({kHuge, kHuge})}, {{"axis", Ints{0, 0}}}), {3}, {1, 2, 0}));
}

TEST(Roll, WithNoAxisRollsTheFlattening) {
  EXPECT_TRUE(holds(run("roll", {counting({2, 3})}, {{"shifts", 2}}), {2, 3}, {4, 5, 0, 1, 2, 3}));
  EXPECT_TRUE(holds(run("roll", {floats({}, {7})}, {{"shifts", 2}}), {}, {7}));
  EXPECT_TRUE(holds(run("roll", {counting({0, 3})}, {{"shifts", 2}}), {0, 3}, {}));
}

TEST(Roll, RefusesBadLists) {
  EXPECT_TRUE(refuses("roll", {counting({2, 3})}, {{"shifts", Ints{1, 1}}}, "shifts must have 1"));
  EXPECT_TRUE(
      refuses("roll", {counting({2, 3})}, {{"shifts", 1}, {"axis", Ints{0, 1}}}, "shifts must have 2"));
  EXPECT_TRUE(refuses("roll", {counting({2, 3})}, {{"shifts", 1}, {"axis", 2}}, "out of range"));
}

TEST(Movement, KeepsEveryElementType) {
  for (int type = 0; type <= static_cast<int>(DType::C128); ++type) {
    const Tensor x = converted(floats({4}, {1, 0, 0, 1}), static_cast<DType>(type));
    const Tensor rolled = run("roll", {x}, {{"shifts", 1}});
    EXPECT_EQ(rolled.dtype(), x.dtype());
    EXPECT_TRUE(holds(rolled, {4}, {1, 1, 0, 0}));
    EXPECT_TRUE(holds(run("strided_slice", {x}, stepping(3, 0, -2)), {2}, {1, 0}));
  }
}

TEST(Movement, KeepsSequenceOffsets) {
  const Lod lod = {{0, 1, 3}};
  const Tensor x = counting({3, 2}).with_lod(lod);
  EXPECT_EQ(run("roll", {x}, {{"shifts", 1}, {"axis", 0}}).lod(), lod);
  EXPECT_EQ(run("strided_slice", {x, list({0}), list({1}), list({1})}, {{"axes", 1}}).lod(), lod);
  EXPECT_EQ(run("strided_slice", {x}, stepping(0, 2, 1)).lod(), Lod{});
  EXPECT_EQ(run("concat", {x, x}, {{"axis", 1}}).lod(), lod);
  EXPECT_EQ(run("concat", {x, x}).lod(), (Lod{{0, 1, 3, 4, 6}}));
  EXPECT_EQ(evaluate("split_with_num", {x}, {{"num", 2}, {"axis", 1}})[1].lod(), lod);
}

TEST(Concat, JoinsAndChecks) {
  EXPECT_TRUE(holds(run("concat", {counting({2, 1}), counting({2, 0}), counting({2, 2})}, {{"axis", -1}}),
                    {2, 3}, {0, 0, 1, 1, 2, 3}));
  EXPECT_TRUE(holds(run("stack", {counting({2}), floats({2}, {7, 8})}, {{"axis", 1}}), {2, 2}, {0, 7, 1, 8}));
  EXPECT_TRUE(refuses("concat", {counting({2, 1}), counting({2, 2})}, {}, "the others have 1 in dim 1"));
  EXPECT_TRUE(
      refuses("concat", {counting({2}), counting({2}, DType::I32)}, {}, "element types must be equal"));
}

TEST(Split, InfersOneSection) {
  const std::vector<Tensor> parts =
      evaluate("split", {counting({2, 3})}, {{"sections", Ints{-1, 0, 1}}, {"axis", 1}});
  EXPECT_TRUE(holds(parts.at(0), {2, 2}, {0, 1, 3, 4}));
  EXPECT_TRUE(holds(parts.at(1), {2, 0}, {}));
  EXPECT_TRUE(holds(parts.at(2), {2, 1}, {2, 5}));
  EXPECT_TRUE(refuses("split", {counting({3})}, {{"sections", Ints{1, 1}}}, "do not add up to 3"));
  EXPECT_TRUE(refuses("split_with_num", {counting({3})}, {{"num", 2}}, "does not divide"));
}

TEST(Pad, HasFourModes) {
  const auto padded = [](const char* mode, int64_t left, int64_t right) {
    return Attrs{{"paddings", Ints{left, right, 0, 0, 0, 0}}, {"mode", mode}, {"pad_value", 9}};
  };
  const Tensor x = counting({1, 1, 1, 1, 3});
  EXPECT_TRUE(holds(run("pad3d", {x}, padded("constant", 2, -1)), {1, 1, 1, 1, 4}, {9, 9, 0, 1}));
  EXPECT_TRUE(holds(run("pad3d", {x}, padded("reflect", 2, 1)), {1, 1, 1, 1, 6}, {2, 1, 0, 1, 2, 1}));
  EXPECT_TRUE(holds(run("pad3d", {x}, padded("replicate", 2, 1)), {1, 1, 1, 1, 6}, {0, 0, 0, 1, 2, 2}));
  EXPECT_TRUE(holds(run("pad3d", {x}, padded("circular", 4, 1)), {1, 1, 1, 1, 8}, {2, 0, 1, 2, 0, 1, 2, 0}));
  EXPECT_TRUE(refuses("pad3d", {x}, padded("reflect", 3, 0), "too few to reflect"));
  EXPECT_TRUE(refuses("pad3d", {x}, padded("constant", -2, -2), "crop 4 items"));
}

TEST(Repeat, TilesExpandsAndInterleaves) {
  EXPECT_TRUE(
      holds(run("tile", {counting({2})}, {{"repeat_times", Ints{2, 2}}}), {2, 4}, {0, 1, 0, 1, 0, 1, 0, 1}));
  EXPECT_TRUE(holds(run("expand", {counting({2, 1})}, {{"shape", Ints{1, -1, 2}}}), {1, 2, 2}, {0, 0, 1, 1}));
  EXPECT_TRUE(
      holds(run("repeat_interleave", {counting({2})}, {{"repeats", 2}, {"axis", 0}}), {4}, {0, 0, 1, 1}));
  const char* by_counts = "repeat_interleave_with_tensor_index";
  EXPECT_TRUE(holds(run(by_counts, {counting({3}), list({1, 0, 2})}, {{"axis", 0}}), {3}, {0, 2, 2}));
  EXPECT_TRUE(refuses(by_counts, {counting({2}), list({1, -1})}, {{"axis", 0}}, "-1 times"));
  EXPECT_TRUE(refuses("expand", {counting({2})}, {{"shape", 4}}, "cannot expand"));
  EXPECT_TRUE(refuses("expand", {counting({2})}, {{"shape", Ints{-1, 2}}}, "cannot expand"));
}

TEST(SetValue, BroadcastsIntoTheSlice) {
  const Tensor x = counting({2, 3});
  const Attrs column = {{"axes", 1}, {"starts", -1}, {"ends", 0}, {"steps", 1}, {"decrease_axes", 1}};
  EXPECT_TRUE(
      holds(run("set_value_with_tensor", {x, floats({2}, {7, 8})}, column), {2, 3}, {0, 1, 7, 3, 4, 8}));
  const Attrs backwards = {{"axes", 1}, {"starts", 2}, {"ends", -9}, {"steps", -2}};
  EXPECT_TRUE(
      holds(run("set_value_with_tensor", {x, floats({2}, {7, 8})}, backwards), {2, 3}, {8, 1, 7, 8, 4, 7}));
  EXPECT_TRUE(holds(x, {2, 3}, {0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(refuses("set_value_with_tensor", {x, counting({3})}, backwards,
                      "do not broadcast to the slice [2, 2]"));
}

}  // namespace
}  // namespace pirogue::windowed_test
