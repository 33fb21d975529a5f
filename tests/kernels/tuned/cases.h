#pragma once

// What the tests of the tuned kernels share: seeded data, and their oracles' arithmetic in double.

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tuned/vector_kernels.h"

namespace pirogue::cpu::tuned {

// The AVX-512 tiles on plain arrays of 16 floats, which any CPU runs.
const VectorKernels& sixteen_lane_kernels();

struct Case {
  const VectorKernels& kernels;
  ThreadPool& pool;
  std::mt19937 random;

  int64_t between(int64_t low, int64_t high);
  int64_t one_of(std::initializer_list<int64_t> choices);
  bool coin() { return between(0, 1) == 1; }
  std::vector<float> floats(int64_t count, float largest = 1);
  // Memory that a kernel must write before it reads: full of NaN.
  static std::vector<float> unwritten(int64_t count);
};

// Runs `check` for each seed on every instruction set, on one to three threads, until one fails.
void for_each_case(int seeds, const std::function<void(Case&)>& check);

// Within `tolerance` times the larger of 1 and the expected value; NaN and infinities must match.
void expect_close(const std::vector<float>& actual, const std::vector<double>& expected, double tolerance);

const std::vector<Activation>& all_activations();
double activated(const Activation& activation, double x);

// An epilogue with a random choice of steps, for a [rows, columns] result.
class RandomEpilogue {
 public:
  RandomEpilogue(Case& source, int64_t rows, int64_t columns);
  Epilogue get() const;
  std::vector<double> applied_to(std::vector<double> sums) const;

 private:
  int64_t columns_;
  Activation activation_;
  std::vector<float> bias_, residual_, scale_, shift_;
  bool scales_first_ = false;
};

}  // namespace pirogue::cpu::tuned
