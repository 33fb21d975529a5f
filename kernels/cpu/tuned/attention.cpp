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
       const float* v, float* out, float* scratch, const int64_t* seen = nullptr, float* log_totals = nullptr)
      : shape_(shape),
        kernels_(kernels),
        keys_(keys),
        q_(q),
        k_(k),
        v_(v),
        out_(out),
        scratch_(scratch),
        seen_(seen),
        log_totals_(log_totals) {}

  // Does share number `share` of `shares`.
  void attend(int64_t share, int64_t shares) const {
    if (shape_.queries >= kLeastPackedQueries && keys_ > 0) return attend_in_blocks(share, shares);
    if (share == 0) attend_singly({0, shape_.queries}, scratch_);
  }

 private:
  void attend_singly(Range queries, float* scores) const {
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      const int64_t seen = visible(query);
      kernels_.dot_rows(k_, key_stride(), seen, shape_.depth, q_ + query * query_stride(), scores);
      weigh(query, scores);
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

  // Turns the scores of a query into its weights.
  void weigh(int64_t query, float* scores) const {
    const SoftmaxTotal total = visible(query) > 0
                                   ? kernels_.softmax(scores, shape_.scale, visible(query), scores)
                                   : SoftmaxTotal{0, 0};
    if (log_totals_ != nullptr) log_totals_[query * shape_.heads] = total.peak + std::log(total.sum);
  }

  void attend_block(Range queries, const PackedMatrix& keys, const PackedMatrix& values,
                    float* scores) const {
    int64_t seen = 0, most_masked = queries.begin;
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      seen = std::max(seen, visible(query));
      if (visible(query) < visible(most_masked)) most_masked = query;
    }
    if (seen == 0) return attend_singly(queries, scores);
    const int64_t stride = round_up(seen, kPanelColumns);
    float* out = out_ + queries.begin * query_stride();
    multiply_rows(kernels_, q_ + queries.begin * query_stride(), query_stride(), queries.size(), shape_.depth,
                  keys, {0, stride}, {}, scores, stride);
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      float* row = scores + (query - queries.begin) * stride;
      weigh(query, row);
      std::fill(row + visible(query), row + seen, 0.F);
    }
    multiply_rows(kernels_, scores, stride, queries.size(), seen, values, {0, shape_.depth}, {}, out,
                  query_stride());
    // A zero weight does not hide a masked NaN or infinity. The query that masks the most shows one.
    const float* telling = out_ + most_masked * query_stride();
    if (std::any_of(telling, telling + shape_.depth, [](float x) { return std::isnan(x); })) {
      attend_singly(queries, scores);
    }
  }

  int64_t visible(int64_t query) const {
    if (seen_ != nullptr) return std::clamp<int64_t>(seen_[query], 0, keys_);
    return shape_.causal ? keys_ - shape_.queries + query + 1 : keys_;
  }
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
  const int64_t* seen_;
  float* log_totals_;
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
    Head(*this, kernels, keys, q + query_offset, k + key_offset, v + key_offset, out + query_offset, own)
        .attend(task % parts, parts);
  });
}

void AttentionPart::run(const VectorKernels& kernels, ThreadPool& pool, const float* q, const float* k,
                        const float* v, const int64_t* seen, float* out, float* log_totals,
                        float* scratch) const {
  const auto blocks = std::ssize(ends);
  const int64_t heads = shape.heads, rows = shape.queries * heads, all_heads = shape.batch * blocks * heads;
  const int64_t shares = std::min(divide_up(pool.size(), all_heads), divide_up(shape.queries, kQueryBlock));
  pool.run(all_heads * shares, [&](int64_t task, int thread) {
    const int64_t head = task / shares % heads, block = task / shares / heads % blocks,
                  text = task / shares / heads / blocks;
    const int64_t first_key = block == 0 ? 0 : ends[block - 1];
    const int64_t* counts = seen + (text % seen_texts * seen_blocks + block % seen_blocks) * shape.queries;
    const int64_t keys =
        std::clamp<int64_t>(*std::max_element(counts, counts + shape.queries), 0, ends[block] - first_key);
    const int64_t query_at = ((text * query_blocks + block % query_blocks) * rows + head) * shape.depth;
    const int64_t key_at =
        ((text * ends.back() + first_key) * shape.key_heads + head / (heads / shape.key_heads)) * shape.depth;
    const int64_t row = (text * blocks + block) * rows + head;
    Head(shape, kernels, keys, q + query_at, k + key_at, v + key_at, out + row * shape.depth,
         scratch + thread * shape.scratch_floats_per_thread(), counts, log_totals + row)
        .attend(task % shares, shares);
  });
}

}  // namespace pirogue::cpu::tuned
