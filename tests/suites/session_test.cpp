#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "interpreter/compile/model_impl.h"
#include "interpreter/cpu/cpu_program.h"
#include "tests/suites/case_runner.h"
#include "tests/suites/tested_device.h"
#include "tests/support/errors.h"
#include "tests/support/float_vectors.h"

namespace pirogue::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string error_of(Session& session, const Inputs& inputs) {
  return error_from([&] { session.run(inputs); });
}

Model model_of(const Program& program) { return Model(program, on_tested_device()); }

Program doubling() {
  return Program::parse(R"(mesh @m = [p = 3]
    program {
      %x = data() {name = "x"} : f32[?] @m[p]
      %y = add(%x, %x)
      fetch(%y) {name = "y"}
    })",
                        "double.pir");
}

TEST(ShardedTensor, SplitsUnevenlyReshardsAndGathers) {
  const Tensor global = Tensor::of<float>({5, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  const ShardedTensor rows(global, Mesh::parse("p=4"), "[p, _]");
  EXPECT_THAT(rows.local_shape(0), ElementsAre(2, 2));
  EXPECT_THAT(floats(rows.local(3)), ElementsAre(8, 9));
  const ShardedTensor columns = rows.reshard(Mesh::parse("q=3"), "[_, q]");
  EXPECT_THAT(floats(columns.local(1)), ElementsAre(1, 3, 5, 7, 9));
  EXPECT_THAT(columns.local_shape(2), ElementsAre(5, 0));
  EXPECT_EQ(floats(columns.gather()), floats(global));
  EXPECT_THROW(columns.local(3), Error);
  EXPECT_THROW(ShardedTensor(global, Mesh::parse("p=4"), "[p]"), Error);
}

TEST(Session, FailsOnAnAssertionAndGoesOn) {
  Session session{model_of(Program::parse(R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[2] @m[p]
      %finite = isfinite(%x)
      assert(%finite)
      fetch(%x) {name = "y"}
    })"))};
  EXPECT_THAT(error_of(session, {{"x", vector_of({1, INFINITY})}}),
              HasSubstr("the assertion failed at element 1"));
  EXPECT_THAT(floats(session.run({{"x", vector_of({1, 2})}})[0]), ElementsAre(1, 2));
}

TEST(Session, TakesShardedInputsAndKeepsOutputsSharded) {
  Session session{model_of(doubling())};
  const ShardedTensor x(vector_of({1, 2, 3, 4}), Mesh::parse("other=2"), "[other]");
  const ShardedTensor once = session.run_sharded({{"x", x}})[0];
  EXPECT_EQ(once.dims(), "[p]");
  EXPECT_THAT(floats(once.local(0)), ElementsAre(2, 4));
  EXPECT_THAT(floats(session.run({{"x", once}})[0]), ElementsAre(4, 8, 12, 16));
  EXPECT_THAT(session.bytes_received(), ElementsAre(0, 0, 0));
}

TEST(Session, CompilesOnePlanForEachShapeAndLeavesEarlierOutputsAlone) {
  const Model model = model_of(doubling());
  Session session(model);
  std::vector<Tensor> outputs;
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    outputs.push_back(session.run({{"x", vector_of({value, value})}})[0]);
    session.run({{"x", vector_of({0, 0, 0})}});
  }
  EXPECT_EQ(model.plans_compiled(), 2);
  for (size_t i = 0; i < outputs.size(); ++i) EXPECT_EQ(floats(outputs[i])[1], 2 * (i + 1));
}

TEST(Session, NamesAMissingUnknownOrMisshapenInput) {
  Session session{model_of(doubling())};
  EXPECT_EQ(error_of(session, {}), "double.pir:3: the input 'x' is missing");
  EXPECT_THAT(error_of(session, {{"x", vector_of({1})}, {"z", vector_of({1})}}),
              HasSubstr("there is no input 'z'"));
  EXPECT_THAT(error_of(session, {{"x", Tensor(DType::F32, {2, 2})}}),
              HasSubstr("must be f32[?], but is f32[2, 2]"));
}

TEST(Session, AFailureOnOneRankEndsTheRunWithItsErrorAndTheNextRunWorks) {
  Program program = Program::parse(R"(mesh @m = [p = 4]
    program {
      %ids = data() {name = "ids"} : i64[4] @m[p]
      %table = parameter() {name = "table"} : f32[2, 1]
      %rows = embedding(%ids, %table) : f32[4, 1] @m[p, _]
      %all = reshard(%rows) : f32[4, 1] @m[_, _]
      fetch(%all) {name = "all"}
    })",
                                   "rows.pir");
  program.set_weight("table", Tensor::of<float>({2, 1}, {10, 20}));
  Session session{model_of(program)};
  for (int round = 0; round < tested_share(50); ++round) {
    EXPECT_THAT(error_of(session, {{"ids", Tensor::of<int64_t>({4}, {0, 1, 7, 0})}}),
                HasSubstr("rows.pir:5: embedding"));
    EXPECT_THAT(floats(session.run({{"ids", Tensor::of<int64_t>({4}, {0, 1, 1, 0})}})[0]),
                ElementsAre(10, 20, 20, 10));
  }
}

TEST(Session, KeepsItsOwnStateBetweenRuns) {
  // The Fibonacci step swaps the two states, which their shared memory must survive.
  const Model model = model_of(Program::parse(R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[?]
      %a = state() {name = "a"} : f32[3] @m[p]
      %b = state() {name = "b"} : f32[3] @m[p]
      %sum = add(%a, %b)
      %next = add(%sum, %x)
      set_state(%b) {name = "a"}
      set_state(%next) {name = "b"}
      fetch(%next) {name = "next"}
    })"));
  Session session(model);
  session.run({{"x", vector_of({1, 2, 3})}});
  for (const float expected : {1.0F, 2.0F, 3.0F, 5.0F, 8.0F}) {
    EXPECT_THAT(floats(session.run({{"x", vector_of({0})}})[0]),
                ElementsAre(expected, 2 * expected, 3 * expected));
  }
  EXPECT_THAT(floats(Session(model).run({{"x", vector_of({0})}})[0]), ElementsAre(0, 0, 0));
  session.reset_state();
  EXPECT_THAT(floats(session.run({{"x", vector_of({0})}})[0]), ElementsAre(0, 0, 0));
}

TEST(Session, AddsSelectedRowsToASplitTensorWhereItLies) {
  Session session{model_of(Program::parse(R"(mesh @m = [p = 2, q = 2]
    program {
      %x = data() {name = "x"} : f32[3, 2] @m[p, q]
      %rows = data() {name = "rows"} : selected_rows<f32[3, 2]>
      %y = add_n(%x, %rows)
      fetch(%y) {name = "y"}
    })"))};
  const Tensor rows =
      Tensor::selected_rows(Tensor::of<float>({3, 2}, {10, 20, 30, 40, 50, 60}), {2, 0, 2}, 3);
  const ShardedTensor y =
      session.run_sharded({{"x", Tensor::of<float>({3, 2}, {1, 2, 3, 4, 5, 6})}, {"rows", rows}})[0];
  EXPECT_EQ(y.dims(), "[p, q]");
  EXPECT_THAT(floats(y.gather()), ElementsAre(31, 42, 3, 4, 65, 86));
  EXPECT_THAT(session.bytes_received(), ElementsAre(0, 0, 0, 0));
}

TEST(Model, ServesSeveralThreadsAtOnce) {
  const Model model = model_of(doubling());
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&model, thread] {
      Session session(model);
      for (int size = 1; size < 50; ++size) {
        const Tensor x = vector_of(std::vector<float>(size, static_cast<float>(thread)));
        EXPECT_EQ(floats(session.run({{"x", x}})[0]), std::vector<float>(size, 2.0F * thread));
      }
    });
  }
}

TEST(Model, RanksAndPlansShareWhatTheyLoadAlike) {
  Program program = Program::parse(R"(mesh @m = [dp = 2, tp = 2]
    program {
      %x = data() {name = "x"} : f32[?, 4] @m[dp, _]
      %w = parameter() {name = "w"} : f32[4, 6] @m[_, tp]
      %y = matmul(%x, %w)
      fetch(%y) {name = "y"}
    })");
  program.set_weight("w", Tensor(DType::F32, {4, 6}));
  const Model model(program);
  std::set<const void*> distinct;
  for (const int64_t rows : {64, 128}) {
    for (const Executable::Rank& rank : model.impl()->executable_for({{DType::F32, {rows, 4}}})->ranks) {
      for (const LoadedTensor& tensor : static_cast<const CpuProgram&>(*rank.program).loaded) {
        if (tensor) distinct.insert(tensor->data());
      }
    }
  }
  EXPECT_EQ(distinct.size(), 2);  // one for each shard of w
}

TEST(Model, LoadsAVeryLongChainOfOpsOnAWeight) {
  constexpr int kLength = 30000;
  std::string text =
      R"(program { %v0 = parameter() {name = "w"} : f32[1] %one = full() {shape = [1], value = 1})";
  for (int i = 0; i < kLength; ++i) text += fmt::format(" %v{} = add(%v{}, %one)", i + 1, i);
  Program program = Program::parse(text + fmt::format(R"( fetch(%v{}) {{name = "y"}} }})", kLength));
  program.set_weight("w", vector_of({0}));
  EXPECT_THAT(floats(Session(model_of(program)).run({})[0]), ElementsAre(kLength));
}

TEST(Session, HoldsAResultToItsWrittenType) {
  Session session{model_of(Program::parse(R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[?]
      %shape = data() {name = "shape"} : i64[2]
      %y = reshape(%x, %shape) : f32[2, 3] @m[p, _]
      %z = relu(%x) : f32[6]
      fetch(%z) {name = "z"}
      fetch(%y) {name = "y"}
    })"))};
  const auto inputs = [](int64_t size, int64_t rows) {
    return Inputs{{"x", Tensor(DType::F32, {size})}, {"shape", Tensor::of<int64_t>({2}, {rows, -1})}};
  };
  EXPECT_THAT(session.run_sharded(inputs(6, 2))[1].local_shape(1), ElementsAre(1, 3));
  EXPECT_THAT(error_of(session, inputs(6, 3)), HasSubstr("must be f32[2, 3], but is f32[3, 2]"));
  EXPECT_THAT(error_of(session, inputs(8, 2)), HasSubstr("has the shape [8], not [6]"));
}

TEST(ControlFlow, AnErrorInABranchWaitsUntilItIsTaken) {
  Program program = Program::parse(R"(program {
      %taken = data() {name = "taken"} : bool[]
      %w = parameter() {name = "w"} : f32[2]
      %y = if(%taken) then {
        %beyond = constant() {value = dense<i64[2]>[0, 5]}
        %picked = gather(%w, %beyond)
        yield(%picked)
      } else {
        yield(%w)
      }
      fetch(%y) {name = "y"}
    })",
                                   "branch.pir");
  program.set_weight("w", vector_of({1, 2}));
  Session session{model_of(program)};
  EXPECT_THAT(floats(session.run({{"taken", Tensor::of<bool>({}, {false})}})[0]), ElementsAre(1, 2));
  EXPECT_THAT(error_of(session, {{"taken", Tensor::of<bool>({}, {true})}}),
              HasSubstr("branch.pir:6: gather"));
}

TEST(ControlFlow, GivesTheSameUnderAnySharding) {
  const Module module = Program::parse(R"(program {
      %x = data() {name = "x"} : f32[3, 5]
      %turns = data() {name = "turns"} : i64[]
      %zero = full() {shape = [], value = 0, dtype = "i64"}
      %one = full() {shape = [], value = 1, dtype = "i64"}
      %two = full() {shape = [], value = 2, dtype = "i64"}
      %start = full() {shape = [3, 5], value = 0}
      %go = less_than(%zero, %turns)
      %i, %total, %rows = while(%go, %zero, %start, %x) do (%j : i64[], %sum : f32[3, 5], %so_far : f32[?, 5]) {
        %early = less_than(%j, %two)
        %term = if(%early) then {
          %twice = add(%x, %x)
          yield(%twice)
        } else {
          yield(%x)
        }
        %more = add(%sum, %term)
        %longer = concat(%so_far, %more)
        %k = add(%j, %one)
        %again = less_than(%k, %turns)
        yield(%again, %k, %more, %longer)
      }
      %column_sums = sum(%rows) {axis = [0]}
      fetch(%total) {name = "total"}
      fetch(%column_sums) {name = "column_sums"}
    })")
                            .module();
  const auto filled = [](const Shape& shape, const std::function<float(int)>& at) {
    Tensor tensor(DType::F32, shape);
    for (int i = 0; i < tensor.size(); ++i) tensor.values<float>()[i] = at(i);
    return tensor;
  };
  for (uint64_t seed = 0; seed < tested_share(200); ++seed) {
    Case test_case{module, {}, seed};
    // The sums are 2, 4, 5 and 6 times x; with x itself the rows hold 18 times each column's 3i + 15.
    test_case.values[module.find_value("x")] = filled({3, 5}, [](int i) { return i; });
    test_case.values[module.find_value("turns")] = Tensor::of<int64_t>({}, {4});
    test_case.values[module.find_value("total")] = filled({3, 5}, [](int i) { return 6 * i; });
    test_case.values[module.find_value("column_sums")] = filled({5}, [](int i) { return 18 * (3 * i + 15); });
    Random random(seed);
    for (const Mesh& mesh : random_meshes(random)) test_case.module.add_mesh(mesh);
    for (Value& value : test_case.module.values) {
      if (value.type.is_static() && random.one_in(3))
        value.sharding = random_sharding(random, test_case.module.meshes, value.type, true);
    }
    ASSERT_EQ(fault_in(test_case), "") << Program(test_case.module).text();
  }
}

}  // namespace
}  // namespace pirogue::testing
