// Results of 8 MiB and more are written past the caches, in whole lines. These cases are that large, and have
// rows that start and end inside lines.

#include <gmock/gmock.h>

#include <numeric>

#include "ir/host_tensor.h"
#include "kernels/cpu/box_reduce.h"
#include "kernels/kernel.h"

namespace pirogue {
namespace {

constexpr int64_t kRows = 1031;
constexpr int64_t kColumns = 4099;

// Each element is its own place.
Tensor counted(Shape shape) {
  Tensor tensor = uninitialized_tensor(DType::I32, std::move(shape));
  std::iota(static_cast<int32_t*>(tensor.data()), static_cast<int32_t*>(tensor.data()) + tensor.size(), 0);
  return tensor;
}

Tensor run(std::string_view name, const std::vector<Tensor>& operands, const Attrs& given = {}) {
  Signature op{.def = find_op(name), .attrs = given};
  for (const AttrDef& attr : op.def->attrs) {
    if (!given.has(attr.name)) op.attrs.set(attr.name, *attr.fallback);
  }
  op.operands.assign(operands.size(), Type{});
  cpu::ThreadPool pool(3);
  return evaluate(reference_kernels(), op, operands, pool)[0];
}

template <class Expected>
void expect_elements(const Tensor& tensor, const Expected& expected) {
  ASSERT_GE(tensor.byte_size(), 8 << 20);
  const auto* values = static_cast<const int32_t*>(tensor.data());
  const int64_t columns = tensor.shape().back();
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    if (values[i] != expected(i / columns, i % columns)) FAIL() << "element " << i << " is " << values[i];
  }
}

TEST(LargeResults, Roll) {
  const Tensor y = run("roll", {counted({kRows, kColumns})}, {{"shifts", Ints{2, 5}}, {"axis", Ints{0, 1}}});
  expect_elements(y, [](int64_t row, int64_t column) {
    return (row + kRows - 2) % kRows * kColumns + (column + kColumns - 5) % kColumns;
  });
}

TEST(LargeResults, StridedSliceBackwards) {
  const Tensor y =
      run("strided_slice", {counted({kRows, kColumns})},
          {{"axes", Ints{1}}, {"starts", Ints{kColumns - 1}}, {"ends", Ints{0}}, {"strides", Ints{-2}}});
  expect_elements(y, [](int64_t row, int64_t column) { return row * kColumns + kColumns - 1 - 2 * column; });
}

TEST(LargeResults, EveryOtherColumn) {
  const Tensor y =
      run("strided_slice", {counted({kRows, kColumns})},
          {{"axes", Ints{1}}, {"starts", Ints{0}}, {"ends", Ints{kColumns}}, {"strides", Ints{2}}});
  expect_elements(y, [](int64_t row, int64_t column) { return row * kColumns + 2 * column; });
}

TEST(LargeResults, Flip) {
  const Tensor y = run("flip", {counted({kRows / 2, kColumns})}, {{"axis", Ints{1}}});
  expect_elements(y, [](int64_t row, int64_t column) { return row * kColumns + kColumns - 1 - column; });
}

TEST(LargeResults, FewLongPlanesAreSharedByTheirRows) {
  const Tensor y = run("slice", {counted({2, 300, kColumns})},
                       {{"axes", Ints{1, 2}}, {"starts", Ints{1, 3}}, {"ends", Ints{300, kColumns}}});
  expect_elements(y,
                  [](int64_t row, int64_t column) { return (row + 1 + row / 299) * kColumns + column + 3; });
}

TEST(LargeResults, AddN) {
  const Tensor x = counted({kRows / 2, kColumns});
  expect_elements(run("add_n", {x, x, x}),
                  [](int64_t row, int64_t column) { return 3 * (row * kColumns + column); });
}

TEST(LargeResults, FillDiagonal) {
  const Tensor y = run("fill_diagonal_tensor", {counted({kRows / 2, kColumns}), counted({kRows / 2})});
  expect_elements(y,
                  [](int64_t row, int64_t column) { return row == column ? row : row * kColumns + column; });
}

TEST(LargeResults, ShardIndex) {
  constexpr int64_t kCount = 2'100'001;  // in three shards of 700,001
  const Tensor x = counted({kCount, 1});
  const auto attrs = [](int64_t total) {
    return Attrs{{"index_num", total}, {"nshards", 3}, {"shard_id", 1}};
  };
  expect_elements(run("shard_index", {x}, attrs(kCount)),
                  [](int64_t index, int64_t) { return index / 700'001 == 1 ? index % 700'001 : -1; });
  EXPECT_THAT([&] { run("shard_index", {x}, attrs(kCount - 1)); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("the index 2100000 is out of range")));
}

TEST(LargeResults, ShardIndexBeyond32Bits) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  const auto localized = [](int64_t index, int64_t total, int64_t ignored) {
    const Attrs attrs = {{"index_num", total}, {"nshards", 2}, {"shard_id", 1}, {"ignore_value", ignored}};
    return run("shard_index", {Tensor::of({1, 1}, Ints{index})}, attrs).values<int64_t>()[0];
  };
  EXPECT_EQ(localized(3 * kHuge + 5, 4 * kHuge, -1), kHuge + 5);
  EXPECT_EQ(localized(1, 10, -kHuge), -kHuge);
  EXPECT_THROW(localized(kHuge + 7, 10, -1), Error);
}

TEST(LargeResults, ReductionOfABox) {
  const Tensor x = counted({kRows / 2, kColumns});
  const Shape box = {kRows / 2, kColumns - 2};
  Tensor sum(DType::I32, box);
  const void* buffers[] = {x.data(), x.data(), x.data()};
  cpu::ThreadPool pool(3);
  cpu::BoxReduce(box, {1, strides_of(x.shape())}, {0, strides_of(box)}, DType::I32, Reduction::Sum)
      .run(buffers, std::vector{0, 1, 2}, sum.data(), pool);
  expect_elements(sum, [](int64_t row, int64_t column) { return 3 * (row * kColumns + column + 1); });
}

}  // namespace
}  // namespace pirogue
