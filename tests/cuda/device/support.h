#pragma once

// The tests in this folder use the CUDA back end as a user does. They run on simulated GPUs in
// cuda_backend_tests, and through the plug-in on real ones in gpu_tests.

#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "tests/generators/random.h"

namespace pirogue::testing {

// The numbers of GPUs to test with: several simulated ones, or the one that the machine has.
std::vector<int> gpu_counts();
void use_gpus(int count);

class OnGpus : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override { use_gpus(GetParam()); }
};

// Turns one of the back end's settings on, for the sessions that are made while it lives.
class ScopedSetting {
 public:
  explicit ScopedSetting(const char* variable) : variable_(variable) { setenv(variable, "1", 1); }
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;
  ~ScopedSetting() { unsetenv(variable_); }

 private:
  const char* variable_;
};

inline constexpr CompileOptions kOnCuda = {.threads = 1, .device = Device::Cuda, .timeout_seconds = 60};
inline constexpr CompileOptions kOnReference = {.threads = 1, .reference_kernels = true};
// A stretch runs step by step, then is captured, and then is only replayed.
inline constexpr int kRunsToReplay = 3;

using InputMaker = std::function<Inputs(Random&)>;
// Random values for a program whose inputs are all static, in pieces where they are annotated.
InputMaker random_inputs(const Program& program);
// Over several runs on new inputs, the GPU gives the outputs of the CPU's reference kernels, and counts the
// same bytes.
void expect_as_on_cpu(const Program& program, const InputMaker& make_inputs);
inline void expect_as_on_cpu(const Program& program) { expect_as_on_cpu(program, random_inputs(program)); }
void expect_close(const Tensor& actual, const Tensor& expected);
// The message with which the run fails.
std::string failure_of(Session& session, const Inputs& inputs);

// Reshards `%x` of `type` on the mesh `@m`, at line 4 of reshard.pir.
Program reshard_program(const std::string& meshes, const std::string& type, const std::string& from,
                        const std::string& to);
// A program with an input and an output for each way in which data moves between two or more ranks.
Program every_kind_of_move(int ranks);
// A two-layer perceptron split by its hidden dim, on f32[?, 8].
Program split_mlp(int ranks);
InputMaker mlp_rows(int64_t rows);

}  // namespace pirogue::testing
