#include <gmock/gmock.h>

#include "interpreter/compile/model_impl.h"
#include "ir/sharding/distribution.h"
#include "pirogue/inspect.h"
#include "pirogue/train.h"
#include "tests/generators/random.h"
#include "tests/support/programs.h"

namespace pirogue::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

using Spoil = std::function<void(const Signature& op, const KernelArgs& args)>;

// The tuned kernels, with `spoil` run after each call of the kernel of `op`.
KernelLibrary with_fault(const std::string& op, const Spoil& spoil) {
  KernelLibrary library;
  library.target = tuned_cpu_kernels().target;
  library.target.fuses_chains =
      op == "elementwise_chain";  // or a chain might take the op in, and its kernel never run
  for (const OpDef& def : all_ops()) {
    if (const HostKernel* host = tuned_cpu_kernels().find_host(def.name)) library.add_host(def.name, *host);
    library.add(def.name, [=, is_it = def.name == op](const Signature& signature, int threads) {
      std::optional<Kernel> kernel = tuned_cpu_kernels().bind(signature, threads);
      if (!kernel || !is_it) return kernel;
      kernel->run = [=, sound = kernel->run](const KernelArgs& args) {
        sound(args);
        spoil(signature, args);
      };
      return kernel;
    });
  }
  return library;
}

void add_one_percent(const Signature& op, const KernelArgs& args) {
  for (int64_t i = 0; i < op.result().size(); ++i) args.out<float>()[i] *= 1.01F;
}

// Stands for a faulty pass: the CPU, with `spoil` run on each op of each rank's program.
class SpoilingBackend final : public Backend {
 public:
  explicit SpoilingBackend(std::function<void(Op&, int rank)> spoil) : spoil_(std::move(spoil)) {}

  const Target& target() const override { return cpu_->target(); }
  std::unique_ptr<const BoundProgram> bind(Module program, const RankSet& ranks,
                                           cpu::ThreadPool& pool) override {
    walk(program.body, [&](Op& op) { spoil_(op, *program.rank); });
    return cpu_->bind(std::move(program), ranks, pool);
  }
  std::vector<std::unique_ptr<Executor>> make_executors(const RankSet& ranks) override {
    return cpu_->make_executors(ranks);
  }

 private:
  std::function<void(Op&, int rank)> spoil_;
  std::shared_ptr<Backend> cpu_ = cpu_machine(tuned_cpu_kernels(), 1).backend;
};

CheckResult check_on(Machine machine, const Program& program, const Tensor& x,
                     const CheckOptions& options = {}) {
  const Model model(make_model({program.module()}, std::move(machine)));
  Session session(model);
  session.set_seed(options.seed);
  std::vector<Tensor> outputs;
  for (int step = 0; step < options.steps; ++step) outputs = session.run({{"x", x}});
  return check_against_one_device(model, {{"x", x}}, outputs, options);
}

CheckResult check(const Program& program, const Tensor& x, const KernelLibrary& kernels = tuned_cpu_kernels(),
                  const CheckOptions& options = {}) {
  return check_on(cpu_machine(kernels, 1), program, x, options);
}

// The message of a check that fails with the fault, and passes without.
std::string fault_named(const Program& program, const Tensor& x, const Machine& faulty,
                        const CheckOptions& options = {}) {
  const CheckResult sound = check(program, x, tuned_cpu_kernels(), options);
  EXPECT_TRUE(sound.passed) << sound.message;
  const CheckResult result = check_on(faulty, program, x, options);
  EXPECT_FALSE(result.passed);
  return result.message;
}

std::string kernel_fault_named(const Program& program, const Tensor& x, const std::string& op,
                               const Spoil& spoil, const CheckOptions& options = {}) {
  const KernelLibrary kernels = with_fault(op, spoil);
  return fault_named(program, x, cpu_machine(kernels, 1), options);
}

std::string pass_fault_named(const Program& program, const Tensor& x,
                             std::function<void(Op&, int rank)> spoil) {
  Machine machine = cpu_machine(tuned_cpu_kernels(), 1);
  machine.backend = std::make_shared<SpoilingBackend>(std::move(spoil));
  return fault_named(program, x, machine);
}

// Between -1.3 and 1.3, with all of f32's digits.
Tensor noise(const Shape& shape) {
  Random random(3);
  Tensor x(DType::F32, shape);
  for (float& value : x.values<float>())
    value = static_cast<float>(random.between(-1000000, 1000000)) / 777777;
  return x;
}

std::string input_x(const std::string& type) { return "%x = data() {name = \"x\"} : " + type + "\n"; }

TEST(PlantedFault, OneWrongElementIsNamedWithItsRankAndIndex) {
  const Program program =
      program_on(2, input_x("f32[5, 3] @m[p, _]") + "%a = tanh(%x)\n%b = relu(%a)\n%y = exp(%b)");
  // Rank 1 holds rows 3 and 4.
  const Spoil spoil = [](const Signature& op, const KernelArgs& args) {
    if (op.result().shape[0] == 2) args.out<float>()[4] = 1;
  };
  EXPECT_THAT(kernel_fault_named(program, Tensor(DType::F32, {5, 3}), "relu", spoil),
              AllOf(HasSubstr("net.pir:4: relu: %b is the first value that differs"),
                    HasSubstr("on rank 1: at index [4, 1] it is 1 and should be 0")));
  EXPECT_NEAR(check(program, Tensor(DType::F32, {5, 3}), with_fault("relu", spoil)).max_abs_error, 1.71828,
              1e-5);  // e - 1
}

TEST(PlantedFault, InAChain) {
  const Program program = program_on(2, input_x("f32[5, 3] @m[p, _]") + "%a = tanh(%x)\n%y = exp(%a)");
  EXPECT_THAT(kernel_fault_named(program, noise({5, 3}), "elementwise_chain", add_one_percent),
              AllOf(HasSubstr("net.pir:4: exp"), HasSubstr("in one step with tanh (net.pir:3)")));
}

// The loss is right, and the step is a thousandth of the weight.
TEST(PlantedFault, InAGradient) {
  Program weighted = program_on(2, input_x("f32[5, 3] @m[p, _]") + R"(%w = parameter() {name = "w"} : f32[3]
      %h = multiply(%x, %w)
      %y = max(%h))");

  weighted.set_weight("w", Tensor::of<float>({3}, {1, 2, 3}));
  const Program step = minimize(weighted, "y", {.optimizer = Optimizer::parse("sgd:lr=0.001")});
  const Spoil spoil = [](const Signature& op, const KernelArgs& args) {
    if (op.result().shape.back() == 3) add_one_percent(op, args);
  };
  const KernelLibrary kernels = with_fault("sum", spoil);
  const Model model(make_model({step.module()}, cpu_machine(kernels, 1)));
  Session session(model);
  const Inputs inputs = {{"x", noise({5, 3})}};
  const std::vector<Tensor> outputs = session.run(inputs);
  EXPECT_TRUE(check_against_one_device(model, inputs, outputs).passed);
  const CheckResult result =
      check_against_one_device(model, inputs, outputs, {.last_states = {{"w", session.state("w")}}});
  EXPECT_FALSE(result.passed);
  EXPECT_THAT(result.message, HasSubstr("net.pir:4"));
}

TEST(PlantedFault, AWrongHaloRow) {
  const Program program = program_on(
      2, input_x("f32[1, 2, 8, 5] @m[_, _, p, _]") + R"(%w = uniform() {shape = [4, 2, 3, 3], seed = 1}
      %y = conv2d(%x, %w) {paddings = [1, 1]})");
  // Rank 1 takes row 2 in place of row 3.
  const auto spoil = [](Op& op, int /*rank*/) {
    if (!op.def->has(kCommunication)) return;
    Distribution to =
        Distribution::decode(op.attrs.sharding("to"), op.attrs.ints("windows"), op.attrs.ints("shape"));
    for (std::vector<Window>& windows : to.windows) {
      if (!windows.empty()) windows[1] = {{2, 1}, {4, 4}};
    }
    op.attrs.set("windows", to.encoded_windows());
  };
  EXPECT_THAT(pass_fault_named(program, noise({1, 2, 8, 5}), spoil),
              AllOf(HasSubstr("net.pir:4: conv2d"), HasSubstr("on rank 1: at index [0, 0, 4, 0]")));
}

TEST(PlantedFault, ATermDroppedFromASplitSum) {
  const Program program =
      program_on(4, input_x("f32[3, 400] @m[_, p]") + "%s = sum(%x) {axis = [1]}\n%y = abs(%s)");
  const Spoil drop_last = [](const Signature& op, const KernelArgs& args) {
    args.out<float>()[0] -= args.in<float>(0)[op.operand(0).shape[1] - 1];
  };
  EXPECT_THAT(kernel_fault_named(program, noise({3, 400}), "sum", drop_last), HasSubstr("net.pir:3: sum"));
}

TEST(PlantedFault, AMeanThatARankDividesByItsOwnCount) {
  const auto spoil = [](Op& op, int rank) {
    if (op.name == "mean" && rank == 2) op.attrs.set("count", 0);
  };
  EXPECT_THAT(pass_fault_named(program_on(3, input_x("f32[30] @m[p]") + "%y = mean(%x)"), noise({30}), spoil),
              HasSubstr("net.pir:3: mean"));
}

TEST(PlantedFault, AKernelOffByOnePercentOnOneRank) {
  EXPECT_THAT(kernel_fault_named(program_on(1, input_x("f32[4, 50]") + "%s = softmax(%x)\n%y = log(%s)"),
                                 noise({4, 50}), "softmax", add_one_percent),
              HasSubstr("net.pir:3: softmax"));
}

TEST(PlantedFault, AFusedKernelOffByOnePercent) {
  const Program program =
      program_on(1, input_x("f32[1, 16, 16, 16]") + R"(%w = uniform() {shape = [16, 16, 3, 3], seed = 1}
      %c = conv2d(%x, %w) {paddings = [1, 1]}
      %r = relu(%c)
      %y = mean(%r) {axis = [2, 3]})");
  EXPECT_THAT(kernel_fault_named(program, noise({1, 16, 16, 16}), "fused_conv2d", add_one_percent),
              AllOf(HasSubstr("net.pir:5: relu"), HasSubstr("in one step with conv2d (net.pir:4)")));
}

TEST(PlantedFault, InOneTurnOfALoop) {
  const Program program =
      program_on(2, input_x("f32[4] @m[p]") +
                        loop_of(5, "%x", "f32[4]", "%t = scale(%v) {scale = 2.0}\n%next = abs(%t)"));
  const Spoil spoil = [](const Signature& /*op*/, const KernelArgs& args) {
    if (args.out<float>()[0] == 8) args.out<float>()[0] = 9;
  };
  EXPECT_THAT(kernel_fault_named(program, Tensor::of<float>({4}, {3, 3, 1, 3}), "scale", spoil),
              AllOf(HasSubstr("net.pir:7: scale in turn 3"),
                    HasSubstr("on rank 1: at index [2] it is 9 and should be 8")));
}

TEST(PlantedFault, InABranch) {
  const Program program = program_on(2, input_x("f32[6] @m[p]") + R"(%top = max(%x)
      %low = min(%x)
      %c = less_than(%low, %top)
      %y = if(%c) : f32[6] then {
        %e = exp(%x)
        %r = sqrt(%e)
        yield(%r)
      } else {
        %s = sin(%x)
        yield(%s)
      })");
  EXPECT_THAT(kernel_fault_named(program, noise({6}), "exp", add_one_percent), HasSubstr("net.pir:7: exp"));
}

TEST(PlantedFault, BesideHugeValues) {
  const Spoil spoil = [](const Signature& /*op*/, const KernelArgs& args) { args.out<float>()[3] += 0.01F; };
  for (const std::vector<float>& x :
       {std::vector<float>{1e30, 2, 3, 1}, {1e30, 1e30, 1e30, 1}, {1e30, 0, 0, 0}}) {
    EXPECT_THAT(kernel_fault_named(program_on(1, input_x("f32[4]") + "%y = abs(%x)"), Tensor::of({4}, x),
                                   "abs", spoil),
                AllOf(HasSubstr("net.pir:3: abs"), HasSubstr("at index [3]")));
  }
}

TEST(PlantedFault, AnIndexWhoseScoreIsNoTie) {
  const Program program =
      program_on(1, input_x("f32[1, 3]") + "%best = argmax(%x) {axis = 1}\n%y = add(%best, %best)");
  const Spoil picks_last = [](const Signature& /*op*/, const KernelArgs& args) { *args.out<int64_t>() = 2; };
  EXPECT_THAT(kernel_fault_named(program, Tensor::of<float>({1, 3}, {5, 0, 4.9F}), "argmax", picks_last),
              HasSubstr("net.pir:3: argmax"));
  const CheckResult tie =
      check(program, Tensor::of<float>({1, 3}, {5, 0, 4.99999F}), with_fault("argmax", picks_last));
  EXPECT_TRUE(tie.passed) << tie.message;
  EXPECT_THAT(tie.notes, Contains(HasSubstr("net.pir:3: argmax: rounding flipped a near tie")));
}

TEST(PlantedFault, AfterAmplifiedRounding) {
  const Program program = program_on(
      3, input_x("f32[3000] @m[p]") + "%m = mean(%x)\n%d = subtract(%x, %m)\n%s = sum(%d)\n%y = sinh(%s)");
  EXPECT_THAT(
      kernel_fault_named(program, noise({3000}), "sinh",
                         [](const Signature&, const KernelArgs& args) { *args.out<float>() += 0.01F; }),
      HasSubstr("net.pir:6: sinh"));
}

TEST(PlantedFault, InTheUpdateOfAStateInAnEarlierRun) {
  const Program program = program_on(2, input_x("f32[4] @m[p]") + R"(%y = state() {name = "total"} : f32[4]
      %r = uniform() {shape = [4]}
      %new = atan2(%r, %x)
      set_state(%new) {name = "total"})");
  EXPECT_THAT(kernel_fault_named(program, noise({4}), "atan2", add_one_percent, {.seed = 5, .steps = 3}),
              HasSubstr("net.pir:5: atan2"));
}

TEST(PlantedFault, ThatASecondRunDoesNotRepeat) {
  const Spoil once = [is_first = std::make_shared<bool>(true)](const Signature& op, const KernelArgs& args) {
    if (std::exchange(*is_first, false)) add_one_percent(op, args);
  };
  EXPECT_THAT(kernel_fault_named(program_on(1, input_x("f32[4]") + "%y = exp(%x)"), noise({4}), "exp", once),
              HasSubstr("a second run gave other outputs"));
}

TEST(Check, PassesSumsThatWereOnlyReordered) {
  const CheckResult result =
      check(program_on(7, input_x("f32[4, 5000] @m[_, p]") + R"(%s = matmul(%x, %x) {transpose_y = true}
      %y = cast(%s) {dtype = "f64"}  // no more precise for that)"),
            noise({4, 5000}));
  EXPECT_TRUE(result.passed) << result.message;
  EXPECT_GT(result.max_abs_error, 0);
  EXPECT_THAT(result.notes, IsEmpty());
}

TEST(Check, PassesASumThatCancelsAndSaysWhere) {
  const CheckResult result =
      check(program_on(3, input_x("f32[3000] @m[p]") + "%m = mean(%x)\n%d = subtract(%x, %m)\n%y = sum(%d)"),
            noise({3000}));
  EXPECT_TRUE(result.passed) << result.message;
  EXPECT_THAT(result.notes, Contains(HasSubstr("net.pir:5: sum: rounding was amplified in %y")));
}

TEST(Check, PassesASumThatCancelsInTheWorkOnWeights) {
  const Program program = program_on(3, input_x("f32[1]") + R"(%w = uniform() {shape = [3, 9000], seed = 2}
      %normal = layer_norm(%w)
      %y = sum(%normal) {axis = [1]})");
  const CheckResult result = check(program, noise({1}));
  EXPECT_TRUE(result.passed) << result.message;
  EXPECT_THAT(result.notes, Contains(HasSubstr("net.pir:5: sum")));
}

// One rank sums a row of these to 2^24 + 2. Two round each half to even, and get 2^24.
Tensor terms_that_round_apart() { return Tensor::of<float>({2, 4}, {0x1p24F, 1, 1, 0, 0x1p24F, 0, 0, 2}); }

TEST(Check, PassesACastOrASampleAfterASplitSum) {
  const std::string sums = input_x("f32[2, 4] @m[_, p]") + "%s = sum(%x) {axis = [1]}\n";
  for (const std::string op : {"cast(%s) {dtype = \"i32\"}", "argmax(%s) {axis = 0}"}) {
    const CheckResult result =
        check(program_on(2, sums + "%y = " + op), terms_that_round_apart(), reference_kernels());
    EXPECT_TRUE(result.passed) << result.message;
    EXPECT_THAT(result.notes,
                Contains(AllOf(HasSubstr("net.pir:4: " + op.substr(0, 4)), HasSubstr("flipped a near tie"))));
  }
}

TEST(Check, PassesANearTieInNonMaxSuppression) {
  // The boxes overlap, so only the one with the better score stays.
  const Program program = program_on(2, input_x("f32[2, 4] @m[_, p]") + R"(%s = sum(%x) {axis = [1]}
      %scores = reshape(%s) {shape = [1, 1, 2]}
      %boxes = assign_value() {shape = [1, 2, 4], values = [0.0, 0.0, 1.0, 1.0, 0.1, 0.0, 1.0, 1.0]}
      %y, %index, %count = multiclass_nms3(%boxes, %scores) {score_threshold = 0.1, nms_top_k = 9, keep_top_k = 9, background_label = -1})");
  const CheckResult result = check(program, terms_that_round_apart(), reference_kernels());
  EXPECT_TRUE(result.passed) << result.message;
  EXPECT_THAT(result.notes, Contains(HasSubstr("multiclass_nms3")));
}

}  // namespace
}  // namespace pirogue::testing
