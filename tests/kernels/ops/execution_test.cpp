// A kernel's result must not depend on how many threads run it, or on whether it runs in place.

#include <gtest/gtest.h>

#include "ir/host_tensor.h"
#include "tests/kernels/ops/case_files.h"

namespace pirogue::ops_test {
namespace {

Tensor noise(const Shape& shape, int seed = 0) {
  return evaluate("uniform", {}, {{"shape", shape}, {"seed", seed}})[0];
}

TEST(PlainKernels, ShareLargeWorkAmongThreads) {
  const Tensor x = noise({7, 101, 211});
  const Tensor channels = evaluate("abs", {noise({101})})[0];
  const Tensor heads = noise({2, 9, 3, 8});
  const std::vector<Answer> uses = {
      {"subtract", {noise({101, 1}), x}},
      {"exp", {x}},
      {"cast", {x}, {{"dtype", "f64"}}},
      {"add_n", {x, x, x}},
      {"sum", {x}, {{"axis", 1}}},
      {"max", {x}, {{"axis", Ints{0, 2}}}},
      {"argmax", {x}, {{"axis", 1}}},
      {"softmax", {x}, {{"axis", 1}}},
      {"layer_norm", {x}, {{"begin_norm_axis", 2}}},
      {"batch_norm", {x, channels, channels}},
      {"gather", {x, Tensor::of<int64_t>({4}, {6, 0, 3, 3})}},
      {"matmul", {x, noise({17, 211})}, {{"transpose_y", true}}},
      {"einsum", {x, noise({101, 7, 5})}, {{"equation", "bki,kbj->jbi"}}},
      {"attention", {heads, heads, heads}, {{"causal", true}}},
  };
  for (const Answer& use : uses) {
    const std::string found = difference(run(use, reference_kernels(), 3)[0], run(use)[0]);
    EXPECT_EQ(found.substr(0, 200), "") << use.op;
  }
}

// Runs the kernel with its result in the memory of operand 0, if the op allows that.
std::optional<Tensor> run_in_place(const Answer& answer, const KernelLibrary& kernels) {
  const Signature op = signature_of(answer);
  if (!op.def->has(kElementwise) && !op.def->has(kUpdatesFirstOperand)) return std::nullopt;
  if (op.operand(0) != op.result() || !op.result().is_static() || op.result().size() == 0)
    return std::nullopt;
  const std::optional<Kernel> kernel = kernels.bind(op, 1);
  if (!kernel) return std::nullopt;
  Tensor shared = clone(*answer.operands[0]);
  std::vector<const void*> operands;
  for (const std::optional<Tensor>& operand : answer.operands)
    operands.push_back(operand ? operand->data() : nullptr);
  void* result = shared.data();
  operands[0] = result;
  cpu::ThreadPool pool(1);
  kernel->run({operands.data(), &result, allocate_bytes(kernel->workspace_bytes).get(), pool});
  return shared;
}

TEST(Kernels, SeeNoOperandWhereAWidenedOpLeavesOutItsLast) {
  EXPECT_EQ(
      difference(parse_answer("deformable_conv(dense<f16[1, 1, 1, 1]>[3], dense<f16[1, 2, 1, 1]>[0, 0], "
                              "dense<f16[1, 1, 1, 1]>[2]) {} -> dense<f16[1, 1, 1, 1]>[6]")),
      "");
}

TEST(Kernels, GivePaddlesAnswersInPlace) {
  int checked = 0;
  for (const std::string& line : cases_in(case_file("paddle_answers.txt"))) {
    const Answer answer = parse_answer(line);
    for (const KernelLibrary* kernels : {&reference_kernels(), &tuned_cpu_kernels()}) {
      const std::optional<Tensor> result = run_in_place(answer, *kernels);
      if (!result) continue;
      EXPECT_EQ(difference(*result, *answer.results[0]), "") << line;
      ++checked;
    }
  }
  EXPECT_GT(checked, 500);
}

}  // namespace
}  // namespace pirogue::ops_test
