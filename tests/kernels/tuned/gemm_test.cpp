#include "kernels/cpu/tuned/gemm.h"

#include <gtest/gtest.h>

#include "kernels/cpu/tuned/batched_matmul.h"
#include "tests/kernels/tuned/cases.h"

namespace pirogue::cpu::tuned {
namespace {

void append_product(MatrixView a, MatrixView b, int64_t rows, int64_t depth, int64_t columns,
                    std::vector<double>& sums) {
  for (int64_t index = 0; index < rows * columns; ++index) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += double{a.data[index / columns * a.row_stride + k * a.column_stride]} *
             b.data[k * b.row_stride + index % columns * b.column_stride];
    }
    sums.push_back(sum);
  }
}

void check_gemm(Case& c, int64_t rows, int64_t depth, int64_t columns) {
  SCOPED_TRACE(testing::Message() << rows << " x " << depth << " x " << columns);
  const std::vector<float> a = c.floats(rows * depth);
  const std::vector<float> b = c.floats(2 * depth * columns, 0.3F);
  const MatrixView layouts[] = {{b.data(), columns, 1}, {b.data(), 1, depth}, {b.data(), 2 * columns, 2}};
  const MatrixView source = layouts[c.between(0, 2)];
  const RandomEpilogue epilogue(c, rows, columns);
  std::vector<float> packed = Case::unwritten(packed_floats(depth, columns));
  std::vector<float> result = Case::unwritten(rows * columns);
  Epilogue steps = epilogue.get();
  if (steps.residual != nullptr && c.coin()) {  // in place
    std::copy_n(steps.residual, result.size(), result.begin());
    steps.residual = result.data();
  }
  gemm(c.kernels, c.pool, a.data(), rows,
       pack_matrix(c.kernels, c.pool, source, depth, columns, packed.data()), steps, result.data());
  std::vector<double> sums;
  append_product({a.data(), depth, 1}, source, rows, depth, columns, sums);
  expect_close(result, epilogue.applied_to(sums), 2e-5);
}

TEST(TunedGemm, MatchesPlainLoopsOnEveryTileShape) {
  for_each_case(300, [](Case& c) { check_gemm(c, c.between(0, 14), c.between(0, 13), c.between(0, 140)); });
}

TEST(TunedGemm, MatchesPlainLoopsAcrossBlocks) {
  for_each_case(6, [](Case& c) {
    check_gemm(c, c.between(145, 400), c.between(1, 20), c.between(1, 70));
    check_gemm(c, c.between(7, 14), c.between(385, 1200), c.between(1, 70));
    check_gemm(c, c.between(1, 3), c.between(4097, 5000), c.between(1, 9));
    check_gemm(c, c.one_of({1, 1, 8}), c.between(40, 90), c.between(385, 1100));
  });
}

TEST(TunedGemm, GivesTheSameBitsOnEveryRun) {
  for_each_case(3, [](Case& c) {
    const int64_t rows = 40, depth = 500, columns = 100;
    const std::vector<float> a = c.floats(rows * depth), b = c.floats(packed_floats(depth, columns));
    std::vector<float> first(rows * columns), again(rows * columns);
    gemm(c.kernels, c.pool, a.data(), rows, {b.data(), depth, columns}, {}, first.data());
    for (int repeat = 0; repeat < 3; ++repeat) {
      gemm(c.kernels, c.pool, a.data(), rows, {b.data(), depth, columns}, {}, again.data());
      EXPECT_EQ(first, again);
    }
  });
}

TEST(TunedBatchedMatmul, MatchesPlainLoops) {
  for_each_case(40, [](Case& c) {
    BatchedMatmul product{.rows = c.one_of({0, 1, 7, 50, 150}),
                          .depth = c.between(0, 12),
                          .columns = c.one_of({0, 1, 19, 135}),
                          .transpose_a = c.coin(),
                          .transpose_b = c.coin()};
    const int64_t rows = product.rows, depth = product.depth, columns = product.columns;
    const std::vector<float> a = c.floats(2 * rows * depth), b = c.floats(2 * depth * columns);
    std::vector<double> expected;
    for (int64_t left = c.between(0, 3); left > 0; --left) {
      product.items.push_back({c.between(0, 1) * rows * depth, c.between(0, 1) * depth * columns});
      const float* x = a.data() + product.items.back().a;
      const float* y = b.data() + product.items.back().b;
      append_product(product.transpose_a ? MatrixView{x, 1, rows} : MatrixView{x, depth, 1},
                     product.transpose_b ? MatrixView{y, 1, depth} : MatrixView{y, columns, 1}, rows, depth,
                     columns, expected);
    }
    std::vector<float> scratch = Case::unwritten(c.pool.size() * product.scratch_floats_per_thread());
    std::vector<float> result = Case::unwritten(expected.size());
    product.run(c.kernels, c.pool, a.data(), b.data(), result.data(), scratch.data());
    expect_close(result, expected, 1e-5);
  });
}

}  // namespace
}  // namespace pirogue::cpu::tuned
