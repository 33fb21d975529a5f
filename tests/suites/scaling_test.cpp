// ZeRO, recomputation, micro-batches, stages, split sequences and rows that data choose, on every device and
// transport.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "interpreter/inspect/compare.h"
#include "ir/host_tensor.h"
#include "pirogue/pirogue.h"
#include "tests/generators/network_generator.h"
#include "tests/suites/case_runner.h"
#include "tests/suites/tested_device.h"
#include "tests/support/errors.h"
#include "tests/support/programs.h"

namespace pirogue::testing {
namespace {

using ::testing::HasSubstr;

// The outputs of a second step, and then the states.
std::vector<Tensor> after_two_runs(const Model& model, const Inputs& inputs, const Strings& states = {}) {
  Session session(model);
  session.run(inputs);
  std::vector<Tensor> results = session.run(inputs);
  for (const std::string& name : states) results.push_back(session.state(name));
  return results;
}

std::string first_difference(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const Difference difference = compare(actual.at(i), expected[i], 1e-4);
    if (difference.first && !(difference.max_abs_error < 2e-6))
      return fmt::format("result {}: {}", i, difference.description);
  }
  return {};
}

TEST(AnySharding, OfRandomTrainingSteps) {
  const int64_t first = setting("PIROGUE_TEST_SEED", 0);
  int faults = 0;
  for (int64_t seed = first; seed < first + setting("PIROGUE_TEST_PROGRAMS", tested_share(96)) && faults < 4;
       ++seed) {
    const TrainingCase generated(seed);
    std::string fault;
    try {
      const std::optional<Model> model = tested_model(generated.scaled, seed);
      if (!model) continue;
      const Model plain(generated.plain, {.threads = 1, .reference_kernels = true});
      const Strings states = Session(plain).state_names();
      fault = first_difference(after_two_runs(*model, generated.inputs, states),
                               after_two_runs(plain, generated.inputs, states));
    } catch (const Error& error) {
      fault = error.what();
    }
    EXPECT_EQ(fault, "") << "seed " << seed << "\n" << generated.scaled.text();
    faults += fault.empty() ? 0 : 1;
  }
}

// The most that a rank receives for `ops` on four, if they give what one rank does. Its integers are from
// `low` up to `high`.
std::optional<int64_t> bytes_for(const std::string& ops, double low = 0, double high = 1) {
  const Program program = program_on(4, ops);
  Random random(7);
  Inputs inputs;
  for (const std::string& name : program.input_names()) {
    const Type type{program.input_dtype(name), program.input_shape(name)};
    inputs[name] =
        is_float(type.dtype) ? random_tensor(random, type, -2, 2) : random_tensor(random, type, low, high);
  }
  const std::optional<Model> model = tested_model(program, 2);
  if (!model) return std::nullopt;
  Session session(*model);
  session.run(inputs);
  const std::vector<Tensor> outputs = session.run(inputs);
  EXPECT_EQ(
      first_difference(outputs, Session(Model(program_on(1, ops), {.reference_kernels = true})).run(inputs)),
      "")
      << ops;
  return std::ranges::max(session.bytes_received());
}

void expect_bytes(const std::string& ops, int64_t most, double low = 0, double high = 1) {
  EXPECT_LE(bytes_for(ops, low, high).value_or(0), most) << ops;
}

TEST(AnySharding, PassesKeysRoundAndLeavesACacheWhereItIs) {
  const std::string sequences = R"(%q = data() {name = "q"} : f32[1, 62, 4, 8] @m[_, p, _, _]
      %k = data() {name = "k"} : f32[1, 62, 1, 8] @m[_, p, _, _]
      %v = data() {name = "v"} : f32[1, 62, 1, 8] @m[_, p, _, _]
      %o = attention(%q, %k, %v) {causal = true} : @m[_, p, _, _]
      )";
  // Three blocks of 16 keys and values, and a row or two of each tensor to even the blocks out.
  expect_bytes(sequences + "%y = assign(%o)", 2 * 3 * 16 * 32 + 4 * 128);
  expect_bytes(
      sequences + "%s = square(%o) %loss = sum(%s) %a, %b, %c = grad(%loss, %q, %k, %v) %y = add(%b, %c)",
      7 * 3 * 16 * 32 + 12 * 128);
  // One all-reduce of the result and two of its totals, though the texts are at positions of their own.
  expect_bytes(R"(%q = data() {name = "q"} : f32[2, 1, 4, 8]
      %new = data() {name = "new"} : f32[2, 1, 1, 8]
      %at = data() {name = "at"} : i64[2]
      %old = data() {name = "old"} : f32[2, 201, 1, 8] @m[_, p, _, _]
      %cache = write_slice(%old, %new, %at) {axis = 1}
      %y = attention(%q, %cache, %cache, %at) {causal = true} : @m[_, _, _, _])",
               (256 + 2 * 32) * 3 / 2, 0, 201);
}

TEST(AnySharding, ReadsAndWritesAtRunTimePositionsInPlace) {
  const std::string given = R"(%x = data() {name = "x"} : f32[50, 6] @m[p, _]
      %rows = data() {name = "rows"} : f32[3, 6]
      %at = data() {name = "at"} : i64[1]
      %end = scale(%at) {bias = 3}
      )";
  for (const double at : {0, 11, 47}) {
    expect_bytes(given + "%y = write_slice(%x, %rows, %at) {axis = 0} : @m[p, _]", 0, at, at + 1);
    expect_bytes(
        given + "%y = set_value_with_tensor(%x, %rows, %at, %end) {axes = [0], steps = [1]} : @m[p, _]", 0,
        at, at + 1);
    expect_bytes(given + "%y = set_value(%x, %at, %end) {axes = [0], steps = [1], values = [2.5]} : @m[p, _]",
                 0, at, at + 1);
    expect_bytes(given + "%y = slice(%x, %at, %end) {axes = [0]} : f32[3, 6] @m[_, _]", 2 * 3 * 24, at,
                 at + 1);
  }
  expect_bytes(given +
                   "%next = scale(%at) {bias = 1} %y = slice(%x, %at, %next) {axes = [0], decrease_axis = "
                   "[0]} : @m[_]",
               2 * 24, -1, 0);
  EXPECT_THAT(error_from([&] {
                Session(Model(program_on(4, given + "%y = write_slice(%x, %rows, %at) {axis = 0}"),
                              on_tested_device()))
                    .run({{"x", Tensor(DType::F32, {50, 6})},
                          {"rows", Tensor(DType::F32, {3, 6})},
                          {"at", Tensor::of<int64_t>({1}, {48})}});
              }),
              HasSubstr("3 rows at position 48 do not fit in 50"));
}

TEST(AnySharding, ExchangesOnlyTheBestOfATopK) {
  expect_bytes(R"(%x = data() {name = "x"} : f32[1, 1001] @m[_, p] %v, %y = topk(%x) {k = 5})",
               3 * 5 * 12 + 3 * 4);
}

TEST(AnySharding, ExchangesOnlyTheRowsThatDataChoose) {
  const std::string given = R"(%ids = data() {name = "ids"} : i64[402] @m[p]
      %table = data() {name = "table"} : f32[1001, 128] @m[p, _]
      %rows = data() {name = "rows"} : f32[402, 128] @m[p, _]
      )";
  // Three quarters of a quarter of the rows, give or take, and the ids.
  constexpr int64_t kEnough = 100 * 512 + 402 * 6;
  expect_bytes(given + "%y = embedding(%ids, %table) {padding_idx = 3} : @m[p, _]", kEnough, 0, 1001);
  expect_bytes(given + "%y = gather(%table, %ids) : @m[p, _]", kEnough, -1001, 1001);
  expect_bytes(
      given + "%t = transpose(%table) {perm = [1, 0]} %y = index_select(%t, %ids) {axis = 1} : @m[_, p]",
      kEnough, 0, 1001);
  expect_bytes(given + "%y = scatter(%table, %ids, %rows) : @m[p, _]", kEnough, -1001, 1001);
  expect_bytes(given + "%y = sum_rows(%ids, %rows) {rows = 1001} : @m[p, _]", kEnough, -1, 1001);
  // One rank has all the rows that are named, and each is sent once.
  expect_bytes(given + "%y = embedding(%ids, %table) : @m[p, _]", 5 * 512 + (402 - 100) * 4, 0, 5);
  expect_bytes(given + "%y = scatter(%table, %ids, %rows) {overwrite = false} : @m[p, _]",
               402 * (512 + 8) * 3 / 4, 0, 5);
}

TEST(Scaling, MicroBatchesLeaveATableWholeThatRowsAreFetchedFrom) {
  const Program program = Program::parse(R"(program {
    %table = data() {name = "table"} : f32[2, 1]
    %ids = data() {name = "ids"} : i64[2]
    %y = fetch_rows(%table, %ids)
    fetch(%y) {name = "y"}
    schedule() {micro_batches = 2}
  })");
  const Inputs inputs = {{"table", Tensor::of<float>({2, 1}, {5, 7})},
                         {"ids", Tensor::of<int64_t>({2}, {1, 0})}};
  EXPECT_EQ(to_doubles(Session(Model(program)).run(inputs)[0]), (Floats{7, 5}));
}

TEST(Scaling, AnIdThatNamesNoRowIsRefused) {
  const Program program = program_on(2, R"(%ids = data() {name = "ids"} : i64[400] @m[p]
      %table = data() {name = "table"} : f32[1000, 128] @m[p, _]
      %y = embedding(%ids, %table) : @m[p, _])");
  Session session(Model(program, on_tested_device()));
  Tensor ids(DType::I64, {400});
  const Inputs inputs = {{"ids", ids}, {"table", Tensor(DType::F32, {1000, 128})}};
  for (const int64_t id : {int64_t{-1}, int64_t{1000}, int64_t{1} << 32}) {
    ids.values<int64_t>()[399] = id;
    EXPECT_THAT(
        error_from([&] { session.run(inputs); }),
        ::testing::AllOf(HasSubstr("net.pir:4"), HasSubstr(fmt::format("index {} is out of range", id))));
  }
  ids.values<int64_t>()[399] = 999;
  EXPECT_EQ(session.run(inputs)[0].shape(), (Shape{400, 128}));
}

}  // namespace
}  // namespace pirogue::testing
