#include "interpreter/check.h"

#include <gmock/gmock.h>

#include "interpreter/model_impl.h"
#include "interpreter/thread_ranks.h"
#include "kernels/cpu/reference/library.h"
#include "tests/generators/random.h"

namespace pirogue::testing {
namespace {

using ::testing::HasSubstr;

// The plain kernels, but for `op`, whose result `spoil` changes whenever its operand has `rows` rows.
KernelLibrary with_fault(const std::string& op, int64_t rows,
                         const std::function<void(void* result)>& spoil) {
  KernelLibrary library;
  library.add(op, [=](const Signature& signature, int threads) -> std::optional<Kernel> {
    if (signature.operand(0).shape[0] != rows) return std::nullopt;
    const Kernel sound = reference_kernels().bind(signature, threads).value();
    const auto run = [=](const KernelArgs& args) {
      sound.run(args);
      spoil(args.results[0]);
    };
    return Kernel{run, sound.workspace_bytes};
  });
  cpu::add_reference_kernels(library);
  return library;
}

CheckResult check(const std::string& text, const KernelLibrary& kernels, const Tensor& x) {
  const Program program = Program::parse(text, "net.pir");
  Model::Impl model(program.module(), cpu_machine(kernels, 1));
  const Inputs inputs = {{"x", x}};
  ThreadRanks ranks(model.machine(), model.module().rank_count());
  ranks.use(model.plan_for(model.types_of(inputs)));
  return check_against_one_device(model, inputs, ranks.run(inputs), std::nullopt);
}

TEST(Check, NamesTheFirstWrongOpItsRankAndTheIndex) {
  const std::string text = R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[5, 3] @m[p, _]
      %a = tanh(%x)
      %b = relu(%a)
      %c = exp(%b)
      fetch(%c) {name = "c"}
    })";
  const Tensor x(DType::F32, {5, 3});
  EXPECT_TRUE(check(text, reference_kernels(), x).passed);

  // Rank 1 holds rows 3 and 4.
  const KernelLibrary faulty =
      with_fault("relu", 2, [](void* result) { static_cast<float*>(result)[4] = 1; });
  const CheckResult result = check(text, faulty, x);
  EXPECT_FALSE(result.passed);
  EXPECT_NEAR(result.max_abs_error, 1.71828, 1e-5);  // e - 1
  EXPECT_THAT(result.message, HasSubstr("net.pir:5: relu: %b is the first value that differs"));
  EXPECT_THAT(result.message, HasSubstr("on rank 1: at index [4, 1] it is 1 and should be 0"));
}

TEST(Check, PassesSumsThatWereOnlyReordered) {
  Random random(3);
  Tensor x(DType::F32, {4, 5000});
  for (float& value : x.values<float>())
    value = static_cast<float>(random.between(-1000000, 1000000)) / 777777;
  const CheckResult result = check(R"(mesh @m = [p = 7]
    program {
      %x = data() {name = "x"} : f32[4, 5000] @m[_, p]
      %y = matmul(%x, %x) {transpose_y = true}
      %wide = cast(%y) {dtype = "f64"}  // no more precise for that
      fetch(%y) {name = "y"}
      fetch(%wide) {name = "wide"}
    })",
                                   reference_kernels(), x);
  EXPECT_TRUE(result.passed) << result.message;
  EXPECT_GT(result.max_abs_error, 0);
}

TEST(Check, LetsIndicesDifferOnlyWhereTheirScoresTie) {
  const std::string text = R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[3, 3] @m[p, _]
      %best = argmax(%x) {axis = 1}
      %later = add(%best, %best)
      fetch(%later) {name = "later"}
    })";
  const KernelLibrary picks_last =
      with_fault("argmax", 1, [](void* result) { *static_cast<int64_t*>(result) = 2; });
  EXPECT_TRUE(check(text, picks_last, Tensor::of<float>({3, 3}, {1, 2, 3, 3, 2, 1, 5, 0, 4.99999F})).passed);
  const CheckResult wrong =
      check(text, picks_last, Tensor::of<float>({3, 3}, {1, 2, 3, 3, 2, 1, 5, 0, 4.9F}));
  EXPECT_FALSE(wrong.passed);
  EXPECT_THAT(wrong.message, HasSubstr("net.pir:4: argmax"));
}

}  // namespace
}  // namespace pirogue::testing
