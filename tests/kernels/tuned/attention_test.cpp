#include "kernels/cpu/tuned/attention.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/kernels/tuned/cases.h"

namespace pirogue::cpu::tuned {
namespace {

std::vector<double> attended(const Attention& a, const float* q, const float* k, const float* v,
                             int64_t keys) {
  std::vector<double> out(a.batch * a.queries * a.heads * a.depth);
  for (int64_t row = 0; row < a.batch * a.queries * a.heads; ++row) {
    const int64_t sequence = row / a.heads / a.queries, query = row / a.heads % a.queries;
    const int64_t key_head = row % a.heads * a.key_heads / a.heads;
    double total = 0;
    for (int64_t key = 0; key < keys && (!a.causal || key <= keys - a.queries + query); ++key) {
      const int64_t at = ((sequence * a.capacity + key) * a.key_heads + key_head) * a.depth;
      double score = 0;
      for (int64_t d = 0; d < a.depth; ++d) score += double{q[row * a.depth + d]} * k[at + d];
      const double weight = std::exp(score * a.scale);
      total += weight;
      for (int64_t d = 0; d < a.depth; ++d) out[row * a.depth + d] += weight * v[at + d];
    }
    for (int64_t d = 0; d < a.depth; ++d) out[row * a.depth + d] /= total;
  }
  return out;
}

TEST(TunedAttention, MatchesPlainLoopsAndIgnoresWhatIsMaskedOrUnused) {
  for_each_case(45, [](Case& c) {
    Attention a{.batch = c.between(1, 2),
                .queries = c.one_of({1, 1, 3, 4, 25, 53}),
                .key_heads = c.between(1, 2),
                .depth = c.one_of({1, 7, 16, 35, 64}),
                .scale = 0.4F,
                .causal = c.coin()};
    a.heads = a.key_heads * c.one_of({1, 2, 3, 7});
    const int64_t keys = (a.causal ? a.queries : 1) + c.one_of({0, 5, 30, 300});
    a.capacity = keys + c.one_of({0, 9});
    const int64_t key_floats = a.key_heads * a.depth;
    const std::vector<float> q = c.floats(a.batch * a.queries * a.heads * a.depth, 3);
    std::vector<float> k = c.floats(a.batch * a.capacity * key_floats), v = c.floats(k.size());
    for (size_t index = 0; index < k.size(); ++index) {
      if (index / key_floats % a.capacity >= keys) k[index] = v[index] = NAN;
    }
    if (c.coin()) v[(keys - 1) * key_floats] = NAN;
    std::vector<float> scratch = Case::unwritten(a.scratch_floats(c.pool.size()));
    std::vector<float> result(q.size(), 99);
    a.run(c.kernels, c.pool, q.data(), k.data(), v.data(), std::vector(a.batch, keys), result.data(),
          scratch.data());
    expect_close(result, attended(a, q.data(), k.data(), v.data(), keys), 1e-5);
  });
}

}  // namespace
}  // namespace pirogue::cpu::tuned
