// What the passes could lose on the way to a result: assertions, large integers, and that an image is empty.

#include <gmock/gmock.h>

#include "ir/host_tensor.h"
#include "pirogue/model.h"
#include "tests/support/errors.h"

namespace pirogue {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Session session_of(const std::string& text) { return Session(Model(Program::parse(text, "t.pir"))); }

TEST(Assertions, FailTheRunOnAnyShardingAndLeaveTheSessionUsable) {
  for (const char* sharding : {"", "@m[_]", "@m[p]"}) {
    Session session = session_of(fmt::format(R"(mesh @m = [p = 3] program {{
        %x = data() {{name = "x"}} : f32[3] {}
        %zero = full_like(%x) {{value = 0}}
        %positive = greater_than(%x, %zero)
        assert(%positive) {{message = "x > 0"}}
        %y = sqrt(%x)
        fetch(%y) {{name = "y"}} }})",
                                             sharding));
    EXPECT_THAT(error_from([&] {
                  session.run({{"x", Tensor::of<float>({3}, {1, 4, -9})}});
                }),
                HasSubstr("t.pir:5: assert: the assertion failed at element 2: x > 0"));
    EXPECT_THAT(to_doubles(session.run({{"x", Tensor::of<float>({3}, {1, 4, 9})}})[0]), ElementsAre(1, 2, 3));
  }
}

TEST(Assertions, FailOnConstantsAndWeightsToo) {
  for (const char* source :
       {R"(full() {shape = [1], value = 0, dtype = "bool"})", R"(parameter() {name = "c"} : bool[1])"}) {
    Program program =
        Program::parse(fmt::format(R"(program {{ %c = {} assert(%c) fetch(%c) {{name = "c"}} }})", source));
    if (program.text().find("parameter") != std::string::npos)
      program.set_weight("c", Tensor(DType::Bool, {1}));
    EXPECT_THAT(error_from([&] { Session(Model(program)).run({}); }), HasSubstr("the assertion failed"));
  }
}

// Nothing reads what the loop and the branch compute. The branch asserts that i is not 2.
TEST(Assertions, KeepTheLegacyLoopsAndBranchesAroundThem) {
  for (const char* mesh : {"", "mesh @m = [p = 2]"}) {
    Session session = session_of(mesh + std::string(R"( program {
      %turns = data() {name = "turns"} : i64[1]
      %checks = data() {name = "checks"} : bool[1]
      %zero = full() {shape = [1], value = 0, dtype = "i64"}
      %two = full() {shape = [1], value = 2, dtype = "i64"}
      %enters = legacy.less_than(%zero, %turns) {input_slots = ["X", "Y"], output_slots = ["Out"]} : bool[1]
      %last = legacy.while(%enters, %zero) {input_slots = ["Condition", "Out"], output_slots = ["Out"]} : i64[1] region (%i : i64[1]) {
        legacy.conditional_block(%checks) {is_scalar_condition = true, input_slots = ["Cond"]} region {
          %fine = legacy.not_equal(%i, %two) {input_slots = ["X", "Y"], output_slots = ["Out"]} : bool[1]
          legacy.assert(%fine, %i) {summarize = 20, input_slots = ["Cond", "Data"]}
          yield()
        }
        %next = legacy.increment(%i) {input_slots = ["X"], output_slots = ["Out"]} : i64[1]
        %again = legacy.less_than(%next, %turns) {input_slots = ["X", "Y"], output_slots = ["Out"]} : bool[1]
        yield(%again, %next)
      }
      fetch(%turns) {name = "y"} })"));
    const auto error_for = [&](int64_t turns, bool checks) {
      return error_from([&] {
        session.run(
            {{"turns", Tensor::of<int64_t>({1}, {turns})}, {"checks", Tensor::of<bool>({1}, {checks})}});
      });
    };
    EXPECT_EQ(error_for(2, true), "no error");
    EXPECT_EQ(error_for(5, false), "no error");
    EXPECT_THAT(error_for(3, true), HasSubstr("t.pir:10: assert: the assertion failed"));
  }
}

TEST(LargeIntegers, KeepEveryDigitInAttributes) {
  Session session = session_of(R"(program {
      %a = assign_value() {shape = [3], dtype = "i64", values = [9223372036854775807, -9007199254740995, 0]}
      %b = set_value(%a) {axes = [0], starts = [2], ends = [3], steps = [1], shape = [1], values = [4611686018427387905]}
      %zero = full() {shape = [1], value = 0, dtype = "i64"}
      %c = increment(%zero) {value = 18014398509481985}
      fetch(%b) {name = "b"}
      fetch(%c) {name = "c"} })");
  const std::vector<Tensor> outputs = session.run({});
  EXPECT_THAT(to_ints(outputs[0]), ElementsAre(9223372036854775807, -9007199254740995, 4611686018427387905));
  EXPECT_THAT(to_ints(outputs[1]), ElementsAre(18014398509481985));
  EXPECT_THAT(
      error_from([] {
        session_of(
            R"(program { assign_value() {shape = [2], dtype = "i64", values = [9007199254740995, 1.0]} })");
      }),
      HasSubstr("9007199254740995 would be rounded"));
}

TEST(LargeIntegers, MustFitAFullThatTakesThemAtRunTime) {
  Session session = session_of(R"(program {
      %v = data() {name = "v"} : i64[]
      %y = full() {shape = [1], value = %v, dtype = "i16"}
      fetch(%y) {name = "y"} })");
  const auto run = [&](int64_t value) {
    return to_ints(session.run({{"v", Tensor::of<int64_t>({}, {value})}})[0]);
  };
  EXPECT_THAT(run(32767), ElementsAre(32767));
  EXPECT_THAT(error_from([&] { run(32768); }), HasSubstr("32768 is out of range for i16"));
}

TEST(EmptyImages, AreRefusedButAnEmptyBatchIsNot) {
  for (const char* op : {"conv2d(%x, %w) {paddings = [1, 1]}", "conv2d_transpose(%x, %w)",
                         "pool2d(%x) {kernel_size = [1, 1], global_pooling = true}",
                         "unfold(%x) {kernel_sizes = [1, 1], strides = [1, 1], paddings = [1, 1, 1, 1], "
                         "dilations = [1, 1]}"}) {
    Session session = session_of(fmt::format(R"(program {{
        %x = data() {{name = "x", flexible = true}} : f32[?, 1, ?, ?]
        %w = full() {{shape = [1, 1, 2, 2], value = 1}}
        %y = {}
        fetch(%y) {{name = "y"}} }})",
                                             op));
    const auto error_for = [&](const Shape& shape) {
      return error_from([&] { session.run({{"x", Tensor(DType::F32, shape)}}); });
    };
    EXPECT_THAT(error_for({2, 1, 0, 4}), HasSubstr("the images of f32[2, 1, 0, 4] have no pixels")) << op;
    EXPECT_THAT(error_for({1, 1, 4, 0}), HasSubstr("have no pixels")) << op;
    EXPECT_EQ(error_for({0, 1, 4, 4}), "no error") << op;
  }
}

}  // namespace
}  // namespace pirogue
