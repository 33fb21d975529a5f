// Values whose shapes are known only as the run goes, and control flow.

#include <gmock/gmock.h>

#include "tests/cuda/device/support.h"

namespace pirogue::testing {
namespace {

using ::testing::HasSubstr;

using DynamicValues = OnGpus;
INSTANTIATE_TEST_SUITE_P(, DynamicValues, ::testing::ValuesIn(gpu_counts()),
                         ::testing::PrintToStringParamName());

TEST_P(DynamicValues, PassBetweenTheHostAndTheGpu) {
  expect_as_on_cpu(Program::parse(R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[6, 5] @m[p, _]
      %zero = full() {shape = [], value = 0}
      %positive = greater_than(%x, %zero)
      %picked = masked_select(%x, %positive)
      %roots = sqrt(%picked)
      %both = concat(%roots, %picked)
      %places = nonzero(%positive)
      %again = gather_nd(%x, %places)
      %total = sum(%again)
      %size = shape(%picked)
      %ones = full() {shape = %size, value = 1}
      fetch(%both) {name = "both"}
      fetch(%total) {name = "total"}
      fetch(%ones) {name = "ones"}
    })"));
}

TEST_P(DynamicValues, OutliveThePlannedMemoryThatTheyWereViewsOf) {
  const Program program = Program::parse(R"(program {
      %x = data() {name = "x"} : f32[6]
      %shape = data() {name = "shape"} : i64[2]
      %a = softmax(%x)
      %view = reshape(%a, %shape)
      %b = flip(%x) {axis = [0]}
      %c = softmax(%b)
      fetch(%c) {name = "c"}
      fetch(%view) {name = "view"}
    })");
  expect_as_on_cpu(program, [](Random& random) {
    return Inputs{{"x", random_tensor(random, {DType::F32, {6}}, -2, 2)},
                  {"shape", Tensor::of<int64_t>({2}, {random.between(1, 3), -1})}};
  });
}

Program stepping_loop() {
  return Program::parse(R"(mesh @m = [p = 4]
    program {
      %x = data() {name = "x"} : f32[4, 4] @m[p, _]
      %turns = data() {name = "turns"} : i64[1]
      %order = data() {name = "order"} : i64[4]
      %zero = full() {shape = [1], value = 0, dtype = "i64"}
      %one = full() {shape = [1], value = 1, dtype = "i64"}
      %empty = create_array() {item_rank = 2}
      %go = less_than(%zero, %turns)
      %i, %last, %all = while(%go, %zero, %x, %empty) do (%j : i64[1], %h : f32[4, 4], %list : list<f32[?, ?]>) {
        %mixed = gather(%h, %order)
        %product = matmul(%mixed, %h)
        %next = softmax(%product)
        %longer = array_write(%list, %next, %j)
        %k = add(%j, %one)
        %again = less_than(%k, %turns)
        yield(%again, %k, %next, %longer)
      }
      %steps, %sizes = array_to_tensor(%all)
      fetch(%last) {name = "last"}
      fetch(%steps) {name = "steps"}
    })",
                        "loop.pir");
}

Inputs loop_inputs(Random& random, int64_t turns, int64_t last_index) {
  return {{"x", random_tensor(random, {DType::F32, {4, 4}}, -2, 2)},
          {"turns", Tensor::of<int64_t>({1}, {turns})},
          {"order", Tensor::of<int64_t>({4}, {2, 0, 3, last_index})}};
}

TEST_P(DynamicValues, AreCollectedByALoopWithExchanges) {
  expect_as_on_cpu(stepping_loop(),
                   [](Random& random) { return loop_inputs(random, random.between(2, 5), 1); });
}

TEST_P(DynamicValues, BadDataEndsALoopThatWouldNotEnd) {
  Session session{Model(stepping_loop(), kOnCuda)};
  Random random(1);
  EXPECT_THAT(failure_of(session, loop_inputs(random, int64_t{1} << 60, 9)),
              HasSubstr("loop.pir:11: gather"));
  EXPECT_EQ(failure_of(session, loop_inputs(random, 2, 1)), "no error");
}

TEST_P(DynamicValues, BadDataIsBlamedOnTheOpThatWasBoundInTheRun) {
  const Program program = Program::parse(R"(program {
      %x = data() {name = "x"} : f32[3]
      %mask = data() {name = "mask"} : bool[3]
      %at = data() {name = "at"} : i64[1]
      %picked = masked_select(%x, %mask)
      %y = gather(%picked, %at)
      fetch(%y) {name = "y"}
    })",
                                         "pick.pir");
  Session cpu{Model(program, kOnReference)};
  Session gpu{Model(program, kOnCuda)};
  const Inputs inputs = {{"x", Tensor::of<float>({3}, {1, 2, 3})},
                         {"mask", Tensor::of<bool>({3}, {true, false, true})},
                         {"at", Tensor::of<int64_t>({1}, {2})}};
  EXPECT_THAT(failure_of(gpu, inputs), HasSubstr("pick.pir:6: gather"));
  EXPECT_EQ(failure_of(gpu, inputs), failure_of(cpu, inputs));
}

// A value that is not static is staged in a megabyte or so.
TEST_P(DynamicValues, MayBeLargerThanTheStagingArea) {
  constexpr int64_t kCount = 400'001;
  const Program program = Program::parse(R"(program {
      %rows = data() {name = "rows"} : list<f32[?]>
      %first = full() {shape = [1], value = 0, dtype = "i64"}
      %x = array_read(%rows, %first)
      %y = concat(%x, %x)
      fetch(%y) {name = "y"}
    })");
  Random random(1);
  const Inputs inputs = {
      {"rows", Tensor::list(DType::F32, {random_tensor(random, {DType::F32, {kCount}}, -99, 99)})}};
  expect_close(Session(Model(program, kOnCuda)).run(inputs)[0],
               Session(Model(program, kOnReference)).run(inputs)[0]);
}

}  // namespace
}  // namespace pirogue::testing
