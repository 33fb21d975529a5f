#pragma once

#include "tests/cuda/kernels/harness.h"

namespace pirogue::device_test {

// A straight program that ends in %y, with T for its element type, and the ops that each run of it must come
// to.
struct FusedProgram {
  std::string body;
  Strings ops;
};

// The lines that declare a value of T with these dims.
std::string input(const std::string& name, const std::string& dims);
std::string weight(const std::string& name, const std::string& dims);

// Products and convolutions with each kind of epilogue, which between them reach every kernel.
const std::vector<FusedProgram>& fused_programs();

// Fuses the program for CUDA, and runs it op by op with `kernels`. Returns how that differs from the program
// as it is written, in f64 on the reference kernels; empty if it does not.
std::string difference_when_fused(const FusedProgram& program, DType dtype, const KernelLibrary& kernels);
// The same for products and convolutions that end in a ReLU, and whose input has a NaN.
std::string relu_of_nan_difference(const KernelLibrary& kernels);

}  // namespace pirogue::device_test
