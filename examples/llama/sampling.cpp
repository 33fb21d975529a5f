#include "examples/llama/sampling.h"

#include <limits>

namespace llama {
namespace {

using namespace pirogue;

Expr filled_like(Builder& b, const Expr& x, double value) {
  return b.op("full_like", {x}, {{"value", value}});
}

// The least score that is kept. To halve an interval again and again needs only sums, where a sort would need
// every score in one place. A token further below the best than this interval is long has less chance than
// f32 can add.
Expr nucleus_bound(Builder& b, const Expr& scores, double top_p) {
  constexpr int kHalvings = 24;
  double width = 32;
  const Expr chances = softmax(scores);
  Expr bound = b.op("max", {scores}, {{"axis", {-1}}, {"keepdim", true}}) - width;
  for (int halving = 0; halving < kHalvings; ++halving) {
    const Expr higher = bound + (width /= 2);
    const Expr above = sum(chances * cast(b.op("less_equal", {higher, scores}), DType::F32), {-1}, true);
    bound = b.op("where", {b.op("less_than", {above, filled_like(b, above, top_p)}), bound, higher});
  }
  return bound;
}

// With Gumbel's noise added, each score is the largest with the chance that a softmax gives it.
Expr draw(Builder& b, const Expr& scores) {
  const Expr uniform = b.op("uniform", {}, {{"shape", scores.shape()}, {"min", 1e-10}, {"max", 1 - 1e-7}});
  return b.op("argmax", {scores - b.op("log", {-b.op("log", {uniform})})}, {{"axis", -1}});
}

}  // namespace

Expr sample(Builder& b, const Expr& logits, const Sampling& sampling) {
  if (sampling.temperature == 0) return b.op("argmax", {logits}, {{"axis", -1}});
  const auto unless = [&](const Expr& is_dropped, const Expr& scores) {
    return b.op("where",
                {is_dropped, filled_like(b, scores, -std::numeric_limits<double>::infinity()), scores});
  };
  // With the best at 0, no temperature makes a score overflow.
  const auto scores_of = [&](const Expr& x) {
    return (x - b.op("max", {x}, {{"axis", {-1}}, {"keepdim", true}})) / sampling.temperature;
  };
  if (sampling.top_k == 0 || sampling.top_k >= logits.shape().back()) {
    const Expr scores = scores_of(logits);
    return draw(b, sampling.top_p < 1
                       ? unless(b.op("less_than", {scores, nucleus_bound(b, scores, sampling.top_p)}), scores)
                       : scores);
  }
  const std::vector<Expr> best = b.op_results("topk", {logits}, {{"k", sampling.top_k}});
  Expr scores = scores_of(best[0]);
  if (sampling.top_p < 1) {
    const Expr before = b.op("cumsum", {softmax(scores)}, {{"axis", -1}, {"exclusive", true}});
    scores = unless(b.op("less_equal", {filled_like(b, before, sampling.top_p), before}), scores);
  }
  return reshape(b.op("take_along_axis", {best[1], reshape(draw(b, scores), {-1, 1})}, {{"axis", 1}}), {-1});
}

}  // namespace llama
