// An op's device kernel is covered by its being in the library.

#include <map>

#include "kernels/cuda/kernel.h"
#include "tests/cuda/kernels/harness.h"
#include "tests/kernels/ops/case_files.h"

namespace pirogue::device_test {
namespace {

using ops_test::paddle_cases;

std::string op_of(const std::string& line) { return line.substr(0, line.find('(')); }

// Neither random sizes nor every element type need suit an example.
bool passes_inference(const Answer& use) {
  try {
    signature_of(use);
    return true;
  } catch (const Error&) {
    return false;
  }
}

class EveryOp : public DeviceTest {
 protected:
  // PIROGUE_TEST_OP narrows the tests to one op.
  static bool is_tested(const std::string& op) {
    const char* only = std::getenv("PIROGUE_TEST_OP");
    return only != nullptr ? op == only : cuda::device_kernels().has(op);
  }

  // Reports only the first fault of each op.
  void check(const Answer& use, const std::string& text) {
    ++checked_;
    const std::string found = difference_of(use);
    if (!found.empty() && faults_[use.op]++ == 0) ADD_FAILURE() << text << "\n  " << found;
  }

  // Checks each example with its f32 operands as `dtype`, where the op takes that.
  void check_examples(const std::string& dtype, int rounds) {
    checked_ = 0;
    for (const OpDef& def : all_ops()) {
      if (!is_tested(def.name)) continue;
      bool has_run = false;
      for (std::string example : def.examples) {
        for (size_t at = 0; (at = example.find("f32[", at)) != std::string::npos; at += dtype.size())
          example.replace(at, 3, dtype);
        Random random(std::hash<std::string>()(def.name + example));
        for (int round = 0; round < rounds; ++round) {
          Answer use = make_use(def.name, example, random);
          if (!passes_inference(use)) continue;
          try {
            for (const Tensor& result : ops_test::run(use)) use.results.emplace_back(result);
          } catch (const Error& error) {
            ADD_FAILURE() << def.name << " on " << example << ": " << error.what();
            continue;
          }
          check(use, fmt::format("{} on {}, round {}", def.name, example, round));
          has_run = true;
        }
      }
      EXPECT_TRUE(has_run || def.examples.empty() || dtype != "f32")
          << "no example of " << def.name << " has run";
    }
    EXPECT_GT(checked_, 0);
  }

  int checked_ = 0;

 private:
  std::map<std::string, int> faults_;
};

TEST_F(EveryOp, GivesPaddlesAnswers) {
  for (const std::string& line : paddle_cases()) {
    if (is_tested(op_of(line))) check(ops_test::parse_answer(line), line);
  }
  EXPECT_GT(checked_, 0);
}

TEST_F(EveryOp, HandlesBadData) { ops_test::expect_bad_data_handled(on_device()); }

// Only ops whose shapes depend on data, or that take lists or selected rows, may be left to the host. One
// that expands runs on the device as other ops.
TEST(DeviceKernels, CoverEveryOpWithStaticTypes) {
  Random random(1);
  const auto expect_covered = [](const Answer& use) {
    if (!passes_inference(use)) return;
    const Signature op = signature_of(use);
    const auto is_static = [](const std::optional<Type>& type) { return !type || type->is_static(); };
    if (std::all_of(op.operands.begin(), op.operands.end(), is_static) &&
        std::all_of(op.results.begin(), op.results.end(), is_static)) {
      EXPECT_TRUE(op.def->expand != nullptr || !reference_kernels().bind(op, 1))
          << use.op << " has no device kernel";
    }
  };
  for (const OpDef& def : all_ops()) {
    if (cuda::device_kernels().has(def.name)) continue;
    for (const std::string& example : def.examples) expect_covered(make_use(def.name, example, random));
  }
  for (const std::string& line : paddle_cases()) {
    if (!cuda::device_kernels().has(op_of(line))) expect_covered(ops_test::parse_answer(line));
  }
}

TEST_F(EveryOp, RunsItsExamples) { check_examples("f32", 3); }

TEST_F(EveryOp, RunsItsExamplesOnOtherFloats) {
  for (const char* dtype : {"f16", "bf16", "f64", "c64", "c128"}) check_examples(dtype, 1);
}

TEST_F(EveryOp, RunsItsExamplesOnIntegers) {
  for (const char* dtype : {"i64", "i32", "i16", "i8", "u8", "bool"}) check_examples(dtype, 1);
}

}  // namespace
}  // namespace pirogue::device_test
