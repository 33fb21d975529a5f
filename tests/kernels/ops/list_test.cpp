#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/host_tensor.h"
#include "ir/support/error.h"
#include "kernels/kernel.h"

namespace pirogue {
namespace {

using testing::ElementsAre;

Tensor place(int64_t index) { return Tensor::of<int64_t>({1}, {index}); }
Tensor written(const Tensor& list, const Tensor& item, int64_t index) {
  return evaluate("array_write", {list, item, place(index)})[0];
}
Tensor empty_list() { return evaluate("create_array", {}, {{"dtype", "i64"}})[0]; }

TEST(List, KeepsItsOwnCopyOfEachItem) {
  Tensor item = Tensor::of<int64_t>({2}, {1, 2});
  const Tensor first = written(empty_list(), item, 0);
  item.values<int64_t>()[0] = 7;
  const Tensor second = written(written(first, item, 1), item, 0);
  EXPECT_THAT(to_ints(evaluate("array_read", {first, place(0)})[0]), ElementsAre(1, 2));
  EXPECT_THAT(to_ints(evaluate("array_read", {second, place(0)})[0]), ElementsAre(7, 2));
  EXPECT_THAT(to_ints(evaluate("array_length", {first})[0]), ElementsAre(1));
  EXPECT_THAT(to_ints(evaluate("array_length", {second})[0]), ElementsAre(2));
}

TEST(List, IsConcatenatedOrStacked) {
  const Tensor one = written(empty_list(), Tensor::of<int64_t>({2}, {1, 2}), 0);
  const std::vector<Tensor> joined = evaluate("array_to_tensor", {written(one, place(3), 1)});
  EXPECT_THAT(to_ints(joined[0]), ElementsAre(1, 2, 3));
  EXPECT_THAT(to_ints(joined[1]), ElementsAre(2, 1));
  const Tensor two = written(one, Tensor::of<int64_t>({2}, {3, 4}), 1);
  const Tensor stacked = evaluate("array_to_tensor", {two}, {{"axis", 1}, {"use_stack", true}})[0];
  EXPECT_THAT(stacked.shape(), ElementsAre(2, 2));
  EXPECT_THAT(to_ints(stacked), ElementsAre(1, 3, 2, 4));
}

TEST(List, RefusesPlacesThatItLacks) {
  EXPECT_THROW(written(empty_list(), place(0), 1), Error);
  EXPECT_THROW(written(empty_list(), place(0), -1), Error);
  EXPECT_THROW(evaluate("array_read", {empty_list(), place(0)}), Error);
  EXPECT_THROW(evaluate("array_to_tensor", {empty_list()}), Error);
}

}  // namespace
}  // namespace pirogue
