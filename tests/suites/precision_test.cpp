// What a 16-bit precision may and may not change, on any device.

#include <gtest/gtest.h>

#include "ir/host_tensor.h"
#include "pirogue/pirogue.h"
#include "tests/generators/random.h"
#include "tests/suites/tested_device.h"

namespace pirogue::testing {
namespace {

// From 2,048 on, the numbers of f16 are 2 apart.
TEST(SixteenBits, KeepTheRoundingOfAProgramsOwnHalves) {
  const Program program = Program::parse(R"(program {
    %x = data() {name = "x"} : f32[4]
    %narrow = cast(%x) {dtype = "f16"}
    %large = scale(%narrow) {bias = 2048.0}
    %wide = cast(%large) {dtype = "f32"}
    %y = scale(%wide) {bias = -2048.0}
    fetch(%y) {name = "y"} })");
  const Inputs inputs = {{"x", Tensor::of<float>({4}, {0.25, 0.5, 0.75, 1.5})}};
  for (const Precision precision : {Precision::F32, Precision::F16, Precision::BF16}) {
    const Tensor y = Session(Model(program, on_tested_device({.precision = precision}))).run(inputs)[0];
    EXPECT_EQ(to_doubles(y), (std::vector<double>{0, 0, 0, 2}));
  }
}

// Small gradients differ from those of the plain kernels by more than the tolerance. So the check must watch
// the step's values, which must not change them.
TEST(SixteenBits, TrainANormalisedNetworkThatPassesTheCheck) {
  const Program network = with_random_weights(Program::parse(R"(program {
    %x = data() {name = "x"} : f32[2, 3, 8, 6]
    %w1 = parameter() {name = "w1"} : f32[8, 3, 3, 3]
    %w2 = parameter() {name = "w2"} : f32[4, 8, 1, 1]
    %s = parameter() {name = "s"} : f32[8]
    %t = parameter() {name = "t"} : f32[8]
    %a = conv2d(%x, %w1) {paddings = [1, 1]}
    %b = group_norm(%a, %s, %t) {groups = 2}
    %c = silu(%b)
    %d = conv2d(%c, %w2)
    %e = square(%d)
    %loss = mean(%e)
    fetch(%loss) {name = "loss"}
    fetch(%d) {name = "d"} })"));
  Random random(1);
  const Inputs inputs = {{"x", random_tensor(random, {DType::F32, {2, 3, 8, 6}}, -1, 1)}};
  for (const char* mesh : {"dp=1", "dp=2"}) {
    Program program = network;
    program.shard("x", Mesh::parse(mesh), "[dp, _, _, _]");
    const Model model(minimize(program, "loss"), on_tested_device({.precision = Precision::BF16}));
    Session session(model);
    const float first_loss = session.run(inputs)[0].values<float>()[0];
    const std::vector<Tensor> outputs = session.run(inputs);
    EXPECT_LT(outputs[0].values<float>()[0], first_loss);
    CheckOptions options = {.steps = 2};
    for (const std::string& name : session.state_names()) options.last_states[name] = session.state(name);
    const CheckResult result = check_against_one_device(model, inputs, outputs, options);
    EXPECT_TRUE(result.passed) << result.message;
  }
}

}  // namespace
}  // namespace pirogue::testing
