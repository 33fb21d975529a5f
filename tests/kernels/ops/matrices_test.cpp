// Results whose order or signs are open, and sizes beyond those of Paddle's stored answers.

#include <gtest/gtest.h>

#include "ir/host_tensor.h"
#include "kernels/kernel.h"

namespace pirogue {
namespace {

using Numbers = std::vector<std::complex<double>>;

Numbers numbers_of(const Tensor& tensor) {
  const Tensor wide = converted(tensor, DType::C128);
  return {wide.values<std::complex<double>>().begin(), wide.values<std::complex<double>>().end()};
}

Tensor random_matrix(int64_t rows, int64_t columns) {
  return evaluate("uniform", {},
                  {{"shape", Ints{rows, columns}}, {"dtype", DType::F64}, {"seed", rows + columns}})[0];
}

void expect_same(const Numbers& found, const Numbers& wanted) {
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t i = 0; i < found.size(); ++i) ASSERT_LT(std::abs(found[i] - wanted[i]), 1e-9) << "at " << i;
}

// a * diag(scales) * b
Numbers product_of(const Tensor& a, const Numbers& scales, const Tensor& b) {
  const Numbers left = numbers_of(a), right = numbers_of(b);
  const int64_t rows = a.shape()[0], depth = a.shape()[1], columns = b.shape()[1];
  Numbers sums(rows * columns);
  for (int64_t at = 0; at < rows * columns; ++at) {
    for (int64_t k = 0; k < depth; ++k)
      sums[at] += left[at / columns * depth + k] * scales[k] * right[k * columns + at % columns];
  }
  return sums;
}

TEST(Matrices, SingularVectorsMultiplyBack) {
  for (const auto& [rows, columns] : {std::pair(1, 3), {5, 2}, {40, 33}}) {
    const Tensor x = random_matrix(rows, columns);
    const std::vector<Tensor> parts = evaluate("svd", {x});
    expect_same(product_of(parts[0], numbers_of(parts[1]), parts[2]), numbers_of(x));
  }
}

TEST(Matrices, ARealEigenvalueIsExactlyReal) {
  const Numbers values =
      numbers_of(evaluate("eigvals", {Tensor::of<double>({3, 3}, {1, 2, 3, -4, 5, 6, 7, -8, 9})})[0]);
  EXPECT_EQ(std::ranges::count(values, 0.0, [](std::complex<double> value) { return value.imag(); }), 1);
}

TEST(ComplexNumbers, ConjugatingTurnsTheSignOfAZero) {
  const Tensor minus_one = converted(Tensor::of<double>({1}, {-1}), DType::C128);
  EXPECT_DOUBLE_EQ(to_doubles(evaluate("angle", {evaluate("conj", {minus_one})[0]})[0])[0],
                   std::atan2(-0.0, -1));
}

TEST(Matrices, EigenvectorsAreOnlyScaled) {
  for (const int side : {1, 2, 7, 20}) {
    const Tensor any = random_matrix(side, side), identity = evaluate("eye", {}, {{"num_rows", side}})[0];
    const Tensor symmetric = evaluate("matmul", {any, any}, {{"transpose_y", true}})[0];
    for (const auto& [op, x] : {std::pair("eig", any), {"eigh", symmetric}}) {
      const std::vector<Tensor> pairs = evaluate(op, {x});
      expect_same(product_of(x, Numbers(side, 1), pairs[1]),
                  product_of(pairs[1], numbers_of(pairs[0]), identity));
      EXPECT_NEAR(to_doubles(evaluate("squared_l2_norm", {evaluate("abs", {pairs[1]})[0]})[0])[0], side,
                  1e-9);
    }
    expect_same(numbers_of(evaluate("eigvals", {any})[0]), numbers_of(evaluate("eig", {any})[0]));
  }
}

TEST(Matrices, ALargeSystemIsSolved) {
  const Tensor x = random_matrix(300, 300), y = random_matrix(300, 2);
  expect_same(product_of(x, Numbers(300, 1), evaluate("solve", {x, y})[0]), numbers_of(y));
}

// A tone has one frequency. 10,007 is a prime.
TEST(Fourier, FindsATone) {
  for (const int64_t size : {1, 6, 67, 400, 10007}) {
    Numbers tone, spectrum(size);
    for (int64_t i = 0; i < size; ++i)
      tone.push_back(
          std::polar(1.0, 2 * M_PI * static_cast<double>(5 * i % size) / static_cast<double>(size)));
    spectrum[5 % size] = 1;
    expect_same(numbers_of(evaluate("fft_c2c", {Tensor::of({size}, tone)},
                                    {{"axes", 0}, {"normalization", "forward"}})[0]),
                spectrum);
  }
}

}  // namespace

}  // namespace pirogue
