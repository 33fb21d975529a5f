// Loops that write one row in each turn.

#include <gmock/gmock.h>

#include "interpreter/compile/model_impl.h"
#include "ir/host_tensor.h"
#include "tests/suites/tested_device.h"
#include "tests/support/programs.h"

namespace pirogue::testing {
namespace {

using ::testing::ElementsAre;

TEST(LoopUpdates, WorkInPlaceAndLeaveTheFirstValueAlone) {
  const std::string row =
      "%f = cast(%k) {dtype = \"f32\"}\n%row = expand(%f) {shape = [1, 2]}\n%end = increment(%k)\n";
  const std::string slice = "axes = [0], starts = %k, ends = %end, steps = [1]";
  const std::vector<std::pair<std::string, Floats>> updates = {
      {"%at = reshape(%k) {shape = []}\n%next = write_slice(%v, %row, %at) {axis = 0}",
       {0, 0, 1, 1, 2, 2, 9, 9}},
      {"%next = scatter(%v, %k, %row) {overwrite = false}", {0, 0, 1, 1, 2, 2, 9, 9}},
      {"%next = set_value_with_tensor(%v, %row) {" + slice + "}", {0, 0, 1, 1, 2, 2, 9, 9}},
      {"%next = set_value(%v) {" + slice + ", shape = [2], values = [4.0, 5.0]}", {4, 5, 4, 5, 4, 5, 9, 9}}};
  for (const auto& [update, expected] : updates) {
    SCOPED_TRACE(update);
    const Model model(program_on(1, "%x = data() {name = \"x\"} : f32[4, 2]\n" +
                                        loop_of(3, "%x", "f32[4, 2]", row + update)),
                      on_tested_device());
    const Tensor x = Tensor::of({4, 2}, std::vector<float>(8, 9));
    EXPECT_EQ(to_doubles(Session(model).run({{"x", x}})[0]), expected);
    EXPECT_EQ(to_doubles(x), Floats(8, 9));
    const BoundProgram& bound = *model.impl()->executable_for({type_of(x)})->ranks[0].program;
    EXPECT_TRUE(bound.memory.is_carried_in_place(ops_of(bound.module, OpKind::While)[0]->regions[0], 1));
  }
}

TEST(LoopUpdates, StayInOnePlaceThroughAnInnerLoop) {
  const std::string inner =
      R"(%j, %next = while(%go, %zero, %v) : i64[1], i32[4] do (%i : i64[1], %u : i32[4]) {
        %row = multiply(%k, %n)
        %at = add(%row, %i)
        %item = cast(%at) {dtype = "i32"}
        %written = scatter(%u, %at, %item)
        %i1 = increment(%i)
        %more = less_than(%i1, %n)
        yield(%more, %i1, %written)
      })";
  const Model model(
      program_on(1, "%x = data() {name = \"x\"} : i32[4]\n" + loop_of(2, "%x", "i32[4]", inner)),
      on_tested_device());
  const Tensor x = Tensor::of<int32_t>({4}, {9, 9, 9, 9});
  EXPECT_THAT(to_ints(Session(model).run({{"x", x}})[0]), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(to_ints(x), ElementsAre(9, 9, 9, 9));
  const BoundProgram& bound = *model.impl()->executable_for({type_of(x)})->ranks[0].program;
  EXPECT_TRUE(bound.memory.is_carried_in_place(ops_of(bound.module, OpKind::While)[0]->regions[0], 1));
}

TEST(LoopUpdates, KeepAValueThatIsStillRead) {
  // Fibonacci's pair: the sum must not overwrite what is yielded in the other place.
  const Program program = program_on(1, R"(%a0 = data() {name = "a"} : i64[1]
      %limit = full() {shape = [1], value = 50, dtype = "i64"}
      %go = less_than(%a0, %limit)
      %before, %y = while(%go, %a0, %a0) : i64[1], i64[1] do (%a : i64[1], %b : i64[1]) {
        %sum = add(%a, %b)
        %again = less_than(%sum, %limit)
        yield(%again, %b, %sum)
      })");
  Session session{Model(program, on_tested_device())};
  EXPECT_THAT(to_ints(session.run({{"a", Tensor::of<int64_t>({1}, {1})}})[0]), ElementsAre(55));
  EXPECT_THAT(to_ints(session.run({{"a", Tensor::of<int64_t>({1}, {60})}})[0]), ElementsAre(60));
}

}  // namespace
}  // namespace pirogue::testing
