// Replays Paddle's answers: the sample beside this file, or the file that tests/oracle/ops.py names.

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <utility>

#include "ir/support/error.h"
#include "tests/kernels/ops/case_files.h"

namespace pirogue::ops_test {
namespace {

// Reports, for each op, how many cases `check` finds fault with, and the shortest of them.
void check_every_case(const std::function<std::string(const Answer&)>& check) {
  struct Faults {
    int count = 0;
    std::string line;
    std::string cause;
  };
  std::map<std::string, Faults> faults;
  for (const std::string& line : paddle_cases()) {
    const Answer answer = parse_answer(line);
    const std::string cause = check(answer);
    if (cause.empty()) continue;
    Faults& own = faults[answer.op];
    if (own.count++ == 0 || line.size() < own.line.size()) own = {own.count, line, cause};
  }
  for (const auto& [op, own] : faults) {
    ADD_FAILURE() << op << " fails " << own.count << " cases, such as\n  " << own.line << "\n  " << own.cause;
  }
}

// The first inferred type that does not fit the one that `op` has.
std::string misfit_of(Signature op) {
  const std::vector<Type> known = std::exchange(op.results, {});
  const std::vector<Type> inferred = infer_results(op);
  if (inferred.size() != known.size()) return fmt::format("{} results", inferred.size());
  for (size_t i = 0; i < known.size(); ++i) {
    if (!compatible(inferred[i], known[i])) return to_string(inferred[i]);
  }
  return "";
}

// What inference says when it does not know dim `dim` of any operand must fit what it says when it does.
std::string check_with_unknown_dim(Signature op, int dim) {
  for (std::optional<Type>& type : op.operands) {
    if (!type || dim >= type->rank()) continue;
    type->shape[dim] = kDynamic;
    type->lod.clear();
  }
  const std::string found = misfit_of(op);
  return found.empty() ? "" : fmt::format("without dim {} it gives {}", dim, found);
}

// The same when an operand gives an attribute at run time, though an op may refuse one that PIR never passes
// so.
std::string check_with_unknown_attr(Signature op, const AttrDef& attr) {
  if (attr.kind == AttrKind::Int) {
    op.attrs.set(attr.name, kUnknown);
  } else if (attr.kind == AttrKind::Ints && !op.attrs.ints(attr.name).empty()) {
    op.attrs.set(attr.name, Ints(op.attrs.ints(attr.name).size(), kUnknown));
  } else {
    return "";
  }
  op.runtime_attrs = {attr.name};
  try {
    const std::string found = misfit_of(op);
    return found.empty() ? "" : fmt::format("without {} it gives {}", attr.name, found);
  } catch (const Error& error) {
    const Strings& passed = op.def->attr_operands;
    return std::count(passed.begin(), passed.end(), attr.name) > 0 ? error.what() : "";
  }
}

TEST(PaddleAnswers, AgreeWithThePlainKernels) {
  check_every_case([](const Answer& answer) { return difference(answer); });
}

TEST(PaddleAnswers, AgreeWithTheTunedKernels) {
  check_every_case([](const Answer& answer) { return difference(answer, tuned_cpu_kernels()); });
}

TEST(PaddleAnswers, AgreeWithInferenceOnDynamicDims) {
  // The number of their results, or of their results' dims, depends on an operand's dim.
  const std::set<std::string> need_sizes = {"gather_nd", "lstsq", "scatter_nd_add", "squeeze", "unbind"};
  check_every_case([&](const Answer& answer) -> std::string {
    // A 0 in a shape means another thing once x is known to be empty.
    if (answer.op == "reshape" && answer.operands[0]->size() == 0) return "";
    try {
      for (int dim = 0; dim < 4 && !need_sizes.contains(answer.op); ++dim) {
        if (std::string cause = check_with_unknown_dim(signature_of(answer), dim); !cause.empty())
          return cause;
      }
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  });
}

TEST(PaddleAnswers, AgreeWithInferenceOnRunTimeAttributes) {
  check_every_case([](const Answer& answer) -> std::string {
    // Whether it drops a dim depends on which dim it is.
    if (answer.op == "squeeze") return "";
    const Signature op = signature_of(answer);
    for (const AttrDef& attr : op.def->attrs) {
      if (std::string cause = check_with_unknown_attr(op, attr); !cause.empty()) return cause;
    }
    return "";
  });
}

TEST(PaddleAnswers, CoverEveryOp) {
  std::set<std::string> covered = {
      // Paddle has no such ops. The generic tests of sharding hold them to `cumsum` and to one rank.
      "sum_segments", "cumsum_segments", "local_part",
      // Paddle has none of these either. tests/suites holds them to finite differences, and to PyTorch's
      // steps.
      "stop_gradient", "where_positive", "channel_moments", "sum_rows", "to_selected_rows",
      "conv2d_filter_grad", "max_pool2d_grad", "sgd_step", "momentum_step", "adam_step",
      // Nor these, which are parts of split ops. tests/suites holds them to the whole ops on one rank.
      "attention_grad", "attention_part", "checked_index", "checked_position", "fetch_rows",
      // Their formats are Pirogue's own. See blocks_test.cpp.
      "quantize_blocks", "dequantize_blocks", "round_weight",
      // It only hands on its attribute.
      "constant",
      // Paddle's has no result. See bad_data.txt.
      "assert",
      // Their values are not Paddle's. See random_test.cpp.
      "uniform", "gaussian", "keyed_uniform", "keyed_gaussian", "bernoulli", "binomial", "exponential",
      "gumbel_softmax", "multinomial", "poisson", "randint", "randperm", "standard_gamma", "variates",
      // The order of eigenvalues is open, and Paddle has no such op as the last. See matrices_test.cpp.
      "eig", "eigvals", "solve_matrices",
      // Paddle runs these only in a program. See tests/frontend/paddle_programs.
      "anchor_generator", "density_prior_box", "quantize_linear", "dequantize_linear",
      // In Python a list of tensors never reaches a kernel. See list_test.cpp.
      "create_array", "array_write", "array_read", "array_length", "array_to_tensor"};
  for (const std::string& line : cases_in(case_file("paddle_answers.txt")))
    covered.insert(line.substr(0, line.find('(')));
  for (const OpDef& op : all_ops()) {
    if (op.has(kInternal) || op.is_structural() || op.has(kCommunication)) continue;
    if (op.has(kNeedsLod)) continue;  // as those of Paddle 1 that Paddle 3 lacks, they are in its programs
    EXPECT_TRUE(covered.contains(op.name))
        << "Paddle has given no answer for a new op. Run: ./dev oracle ops --keep --ops " << op.name;
  }
}

}  // namespace
}  // namespace pirogue::ops_test
