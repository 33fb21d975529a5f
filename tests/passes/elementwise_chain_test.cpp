// What the `fuse` pass makes of elementwise ops, for a target that runs them as chains.

#include <gmock/gmock.h>

#include <random>

#include "ir/host_tensor.h"
#include "ir/text.h"
#include "kernels/kernel.h"
#include "passes/pipeline.h"
#include "pirogue/model.h"
#include "tests/support/errors.h"

namespace pirogue {
namespace {

using ::testing::ElementsAre;

Module parsed(const std::string& body) {
  return parse_module(R"(program {
    %x = data() {name = "x"} : f32[3, 4]
    %row = data() {name = "row"} : f32[4]
  )" + body + "\n}",
                      "test.pir");
}

Module chained(Module module) {
  PassManager({"chain-elementwise"}).run(module, {.target = {.fuses_chains = true}});
  return module;
}

// The ops that compute, a chain being its steps joined by +.
Strings ops_of(const Module& module) {
  Strings names;
  walk(module.body, [&](const Op& op) {
    if (op.def->is_structural()) return;
    std::string& name = names.emplace_back();
    for (const std::string& step : op.attrs.has("ops") ? op.attrs.strings("ops") : Strings{op.name})
      name += (name.empty() ? "" : "+") + step;
  });
  return names;
}

Floats outputs_of(const Module& module) {
  std::vector<Tensor> values(module.values.size());
  Floats outputs;
  for (const Op& op : module.body.ops) {
    std::vector<std::optional<Tensor>> operands;
    for (const ValueId id : op.operands) operands.emplace_back(values[id]);
    if (op.name == "fetch") {
      for (const double number : to_doubles(*operands[0])) outputs.push_back(number);
    } else if (op.name == "data") {
      values[op.results[0]] = evaluate(
          "uniform", {}, {{"shape", module.type(op.results[0]).shape}, {"seed", 1 + op.results[0]}})[0];
    } else {
      values[op.results[0]] = evaluate(op.name, operands, op.attrs)[0];
    }
  }
  return outputs;
}

TEST(ElementwiseChain, TakesAValueThatOnlyItReadsTwice) {
  EXPECT_THAT(ops_of(chained(parsed(R"(
    %a = add(%x, %row)
    %b = scale(%a) {scale = 2.0, bias = 1.0, bias_after_scale = false}
    %c = sigmoid(%b)
    %y = multiply(%a, %c)
    fetch(%y) {name = "y"})"))),
              ElementsAre("add+bias_then_scale+sigmoid+multiply"));
}

TEST(ElementwiseChain, LeavesOutWhatWouldBeComputedAgain) {
  EXPECT_THAT(ops_of(chained(parsed(R"(
    %w = parameter() {name = "w"} : f32[3, 4]
    %at_load = exp(%w)
    %small = tanh(%row)
    %shared = relu(%x)
    %a = add(%shared, %at_load)
    %y = multiply(%a, %small)
    fetch(%y) {name = "y"}
    fetch(%shared) {name = "shared"})"))),
              ElementsAre("exp", "tanh", "relu", "add+multiply"));
}

TEST(ElementwiseChain, LeavesIntegersAlone) {
  EXPECT_THAT(ops_of(chained(parsed(R"(
    %i = data() {name = "i"} : i64[4]
    %a = square(%i)
    %y = divide(%a, %i)
    fetch(%y) {name = "y"})"))),
              ElementsAre("square", "divide"));
}

TEST(ElementwiseChain, KeepsTheResultsOfRandomPrograms) {
  const Strings unary = {"tanh(%{})", "gelu(%{}) {{approximate = true}}",
                         "clip(%{}) {{min = -0.5, max = 0.25}}", "scale(%{}) {{scale = 0.5, bias = 1.0}}",
                         "leaky_relu(%{}) {{negative_slope = 0.5}}"};
  const Strings binary = {"add", "subtract", "multiply", "maximum"};
  std::mt19937 random(1);
  size_t before = 0;
  size_t after = 0;
  for (int program = 0; program < 60; ++program) {
    Strings values = {"row", "x"};
    const auto recent = [&](size_t reach) {
      return values[values.size() - 1 - random() % std::min(reach, values.size())];
    };
    std::string body;
    for (int i = 0; i < 40; ++i) {
      const std::string x = recent(2);
      const std::string y = recent(random() % 2 == 0 ? 3 : 40);
      const size_t choice = random() % (unary.size() + binary.size());
      values.push_back(fmt::format("v{}", i));
      body += fmt::format("%v{} = {}\n", i,
                          choice < unary.size()
                              ? fmt::format(fmt::runtime(unary[choice]), x)
                              : fmt::format("{}(%{}, %{})", binary[choice - unary.size()], x, y));
    }
    Module plain =
        parsed(body + fmt::format(R"(fetch(%v39) {{name = "y"}} fetch(%v{}) {{name = "z"}})", random() % 39));
    remove_dead_ops(plain);
    const Module fused = chained(plain);
    EXPECT_THAT(outputs_of(fused), ::testing::Pointwise(::testing::DoubleEq(), outputs_of(plain)))
        << print_module(fused);
    before += ops_of(plain).size();
    after += ops_of(fused).size();
  }
  EXPECT_LT(after, before / 2);
}

TEST(ElementwiseChain, QuantisesAsItsStepsDoOneByOne) {
  for (const char* first : {"assign(%x)", "multiply(%x, %row)"}) {
    for (const char* range : {"[]", "[4]"}) {
      const Program program = Program::parse(fmt::format(R"(program {{
          %x = data() {{name = "x"}} : f32[300, 4]
          %row = data() {{name = "row"}} : f32[4]
          %low = data() {{name = "low"}} : f32{}
          %k = data() {{name = "k"}} : f32[]
          %a = {}
          %b = maximum(%a, %low)
          %c = minimum(%b, %k)
          %d = multiply(%c, %k)
          %e = round(%d) {{halves_away = true}}
          %y = multiply(%e, %k)
          fetch(%y) {{name = "y"}}
        }})",
                                                         range, first));
      std::vector<float> x(1200);
      for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i) / 128 - 5;
      const Tensor low = evaluate("full", {}, {{"shape", program.input_shape("low")}, {"value", -3.0}})[0];
      const Inputs inputs = {{"x", Tensor::of({300, 4}, x)},
                             {"row", Tensor::of<float>({4}, {1, -1, 2, 0.5})},
                             {"low", low},
                             {"k", Tensor::of<float>({}, {4})}};
      const auto result_on = [&](bool plain) {
        return to_doubles(Session(Model(program, {.reference_kernels = plain})).run(inputs)[0]);
      };
      EXPECT_EQ(result_on(false), result_on(true)) << first << range;
    }
  }
}

TEST(ElementwiseChain, RefusesStepsThatMakeNoSense) {
  const auto error_of = [](const std::string& ops, const std::string& inputs) -> std::string {
    return error_from([&] {
      parsed(
          fmt::format("%y = elementwise_chain(%x) {{ops = [\"{}\"], inputs = [{}], parameters = [0.0, 0.0]}}",
                      ops, inputs));
    });
  };
  EXPECT_EQ(error_of("exp", "0, -1"), "no error");
  EXPECT_THAT(error_of("matmul", "0, 0"), ::testing::HasSubstr("cannot hold 'matmul'"));
  EXPECT_THAT(error_of("add", "0, 1"), ::testing::HasSubstr("step 0 (add) cannot read value 1"));
  EXPECT_THAT(error_of("add", "0"), ::testing::HasSubstr("two inputs"));
}

}  // namespace
}  // namespace pirogue
