#include "kernels/cpu/tuned/attention.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/tuned/gemm.h"

namespace pirogue::cpu::tuned {
namespace {

// The queries whose scores are held at once. A small block wastes little on the causal triangle.
constexpr int64_t kQueryBlock = 24;
// Fewer queries than this do not repay packing the keys and values.
constexpr int64_t kLeastPackedQueries = 4;

// One head of one sequence.
class Head {
 public:
  Head(const Attention& shape, const VectorKernels& kernels, int64_t keys, const float* q, const float* k,
       const float* v, float* out, float* scratch)
      : shape_(shape), kernels_(kernels), keys_(keys), q_(q), k_(k), v_(v), out_(out), scratch_(scratch) {}

  void attend_singly(Range queries, float* scores) const {
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      const int64_t seen = visible(query);
      kernels_.dot_rows(k_, key_stride(), seen, shape_.depth, q_ + query * query_stride(), scores);
      kernels_.softmax(scores, shape_.scale, seen, scores);
      kernels_.weigh_rows(v_, key_stride(), seen, shape_.depth, scores, out_ + query * query_stride());
    }
  }

  // Takes every `step`th block of queries, so that the threads of a causal head get equal work.
  void attend_in_blocks(int64_t first_block, int64_t step) const {
    const int64_t depth = shape_.depth;
    float* free = scratch_;
    const PackedMatrix keys = pack_matrix(kernels_, {k_, 1, key_stride()}, depth, keys_, free);
    free += packed_floats(depth, keys_);
    const PackedMatrix values = pack_matrix(kernels_, {v_, key_stride(), 1}, keys_, depth, free);
    free += packed_floats(keys_, depth);
    for (int64_t top = first_block * kQueryBlock; top < shape_.queries; top += step * kQueryBlock) {
      attend_block({top, std::min(top + kQueryBlock, shape_.queries)}, keys, values, free);
    }
  }

 private:
  void attend_block(Range queries, const PackedMatrix& keys, const PackedMatrix& values,
                    float* scores) const {
    const int64_t seen = visible(queries.end - 1);
    const int64_t stride = round_up(seen, kPanelColumns);
    float* out = out_ + queries.begin * query_stride();
    multiply_rows(kernels_, q_ + queries.begin * query_stride(), query_stride(), queries.size(), shape_.depth,
                  keys, {0, stride}, {}, scores, stride);
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      float* row = scores + (query - queries.begin) * stride;
      kernels_.softmax(row, shape_.scale, visible(query), row);
      std::fill(row + visible(query), row + seen, 0.F);
    }
    multiply_rows(kernels_, scores, stride, queries.size(), seen, values, {0, shape_.depth}, {}, out,
                  query_stride());
    // A zero weight does not hide a masked NaN or infinity. The first query masks the most, so it shows one.
    if (std::any_of(out, out + shape_.depth, [](float x) { return std::isnan(x); })) {
      attend_singly(queries, scores);
    }
  }

  int64_t visible(int64_t query) const { return shape_.causal ? keys_ - shape_.queries + query + 1 : keys_; }
  int64_t query_stride() const { return shape_.heads * shape_.depth; }
  int64_t key_stride() const { return shape_.key_heads * shape_.depth; }

  const Attention& shape_;
  const VectorKernels& kernels_;
  int64_t keys_;
  const float* q_;
  const float* k_;
  const float* v_;
  float* out_;
  float* scratch_;
};

}  // namespace

int64_t Attention::scratch_floats_per_thread() const {
  const int64_t score_row = round_up(capacity, kPanelColumns);
  if (queries < kLeastPackedQueries) return score_row;
  return packed_floats(depth, capacity) + packed_floats(capacity, depth) + kQueryBlock * score_row;
}

void Attention::run(const VectorKernels& kernels, ThreadPool& pool, const float* q, const float* k,
                    const float* v, int64_t keys, float* out, float* scratch) const {
  if (batch * heads * queries * depth == 0) return;
  const int64_t parts = std::min(divide_up(pool.size(), batch * heads), divide_up(queries, kQueryBlock));
  pool.run(batch * heads * parts, [&](int64_t task, int thread) {
    const int64_t sequence = task / parts / heads;
    const int64_t index = task / parts % heads;
    const int64_t query_offset = (sequence * queries * heads + index) * depth;
    const int64_t key_offset = (sequence * capacity * key_heads + index / (heads / key_heads)) * depth;
    float* own = scratch + thread * scratch_floats_per_thread();
    const Head head(*this, kernels, keys, q + query_offset, k + key_offset, v + key_offset,
                    out + query_offset, own);
    if (queries < kLeastPackedQueries) {
      head.attend_singly({0, queries}, own);
    } else {
      head.attend_in_blocks(task % parts, parts);
    }
  });
}

}  // namespace pirogue::cpu::tuned
