#pragma once

// Runs ops through the device kernels: on the emulation in cuda_tests, and on a GPU in gpu_tests.

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "kernels/cuda/runtime/context.h"
#include "tests/generators/random.h"
#include "tests/kernels/ops/answers.h"

namespace pirogue::device_test {

using ops_test::Answer;
using testing::Random;

// Where the tensors of a call lie in device memory.
enum class Placement : uint8_t {
  // Each in an allocation of its exact size.
  Aligned,
  // Each one element into its allocation, between guards that must not change. The call is made a second
  // time, from a graph.
  Unaligned,
  // Aligned, with result 0 in the memory of an operand where the op allows that.
  InPlace,
};

// A use of `op` on random operands, written as the examples of an OpDef are: "f32[3, $n], i64[2] in 0..3
// {axis = 0}". Each $name is at most `largest`.
Answer make_use(const std::string& op, const std::string& text, Random& random, int64_t largest = 9);

class DeviceTest : public ::testing::Test {
 protected:
  // Skips the test if there is no GPU.
  void SetUp() override;
  void TearDown() override;

  cudaStream_t stream() const { return stream_; }
  cuda::Context& context() { return *context_; }
  // F32 until it is set.
  void set_precision(Precision precision);

  // Kernels for `evaluate` that copy their operands to the device, run there, and fail on a reported fault.
  // An op that only the reference kernels take is an error.
  KernelLibrary on_device(Placement placement = Placement::Aligned);

  // How the device differs, in any placement, from the results in `use`, or if it has none from the reference
  // kernels. Empty if it does not.
  std::string difference_of(Answer use);
  // Of make_use(op, text).
  void expect_as_reference(const std::string& op, const std::string& text);

  std::shared_ptr<void> upload(const Tensor& tensor);
  Tensor download(const void* data, DType dtype, const Shape& shape);

 private:
  cudaStream_t stream_ = nullptr;
  std::unique_ptr<cuda::Context> context_;
  std::vector<KernelLibrary> libraries_;  // by placement, once they are needed
  Random random_{1};
};

}  // namespace pirogue::device_test
