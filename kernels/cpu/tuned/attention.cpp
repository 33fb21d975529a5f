#include "kernels/cpu/tuned/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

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
  // A head of a 16-bit cache has been widened on its own.
  int64_t key_stride() const {
    return (shape_.cache_type == DType::F32 ? shape_.key_heads : 1) * shape_.depth;
  }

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

// Attention of a few queries is bound by reading the cache. So a task takes a stretch of the keys, which is
// unbroken in memory, for all heads at once, and the stretches' results are merged.
class StretchedAttention {
 public:
  StretchedAttention(const Attention& shape, int threads)
      : shape_(shape),
        threads_(threads),
        rows_(shape.batch * shape.queries),
        most_stretches_(divide_up(shape.capacity, kMostKeys) + threads),
        row_floats_(shape.heads * shape.depth) {}

  int64_t scratch_floats() const {
    return rows_ * most_stretches_ * (row_floats_ + 3 * shape_.heads) + threads_ * kScoreFloats;
  }

  void run(const VectorKernels& kernels, ThreadPool& pool, const float* q, const void* k, const void* v,
           std::span<const int64_t> keys, float* out, float* scratch) const {
    const int64_t stretches = stretches_for(std::ranges::max(keys)), heads = shape_.heads;
    const int64_t key_bytes =
        shape_.key_heads * shape_.depth * static_cast<int64_t>(byte_size(shape_.cache_type));
    float* parts = scratch + threads_ * kScoreFloats;
    float* weights = parts + rows_ * stretches * row_floats_;
    auto* totals = reinterpret_cast<SoftmaxTotal*>(weights + rows_ * stretches * heads);
    const auto seen_by = [&](int64_t row) {
      return keys[row / shape_.queries] - (shape_.causal ? shape_.queries - 1 - row % shape_.queries : 0);
    };
    pool.run(rows_ * stretches, [&](int64_t task, int thread) {
      const int64_t row = task / stretches, seen = seen_by(row);
      if (task % stretches >= seen) return;
      const Range own = part_of(seen, 1, std::min(stretches, seen), task % stretches);
      const int64_t at = (row / shape_.queries * shape_.capacity + own.begin) * key_bytes;
      kernels.attend_to_stretch(
          {shape_.cache_type, q + row * row_floats_, static_cast<const std::byte*>(k) + at,
           static_cast<const std::byte*>(v) + at, own.size(), heads, shape_.key_heads, shape_.depth,
           shape_.scale, scratch + thread * kScoreFloats, parts + task * row_floats_, totals + task * heads});
    });
    pool.run_ranges(rows_ * heads, divide_up(kLeastTaskWork, stretches * shape_.depth),
                    [&](int64_t begin, int64_t end) {
                      for (int64_t index = begin; index < end; ++index) {
                        const int64_t first = index / heads * stretches * heads + index % heads,
                                      count = std::min(stretches, seen_by(index / heads));
                        weigh_stretches(totals + first, count, weights + index * stretches);
                        kernels.weigh_rows(parts + first * shape_.depth, row_floats_, count, shape_.depth,
                                           weights + index * stretches, out + index * shape_.depth);
                      }
                    });
  }

 private:
  static constexpr int64_t kMostKeys = 128;
  static constexpr int64_t kScoreFloats = 4 * kMostKeys;
  static constexpr int64_t kLeastTaskWork = 1 << 13;

  int64_t stretches_for(int64_t keys) const {
    const int64_t for_threads =
        std::min(divide_up(threads_, rows_), keys * shape_.heads * shape_.depth / kLeastTaskWork);
    const int64_t least = divide_up(keys, kMostKeys);
    return for_threads > 1 ? round_up(least, for_threads) : least;
  }

  void weigh_stretches(const SoftmaxTotal* totals, int64_t count, float* weights) const {
    constexpr float kLowest = std::numeric_limits<float>::lowest();
    float peak = kLowest, sum = 0;
    for (int64_t i = 0; i < count; ++i) peak = std::max(peak, totals[i * shape_.heads].peak);
    for (int64_t i = 0; i < count; ++i)
      sum += weights[i] = totals[i * shape_.heads].sum * std::exp(totals[i * shape_.heads].peak - peak);
    // A softmax of nothing but -infinity is NaN.
    for (int64_t i = 0; i < count; ++i)
      weights[i] /= peak > kLowest ? sum : std::numeric_limits<float>::quiet_NaN();
  }

  const Attention& shape_;
  int64_t threads_;
  int64_t rows_;
  int64_t most_stretches_;
  int64_t row_floats_;
};

}  // namespace

int64_t Attention::scratch_floats_per_thread() const {
  const int64_t score_row = round_up(capacity, kPanelColumns);
  if (queries < kLeastPackedQueries) return score_row;
  return packed_floats(depth, capacity) + packed_floats(capacity, depth) + kQueryBlock * score_row +
         (cache_type == DType::F32 ? 0 : 2 * score_row * depth);
}

int64_t Attention::scratch_floats(int threads) const {
  return queries < kLeastPackedQueries ? StretchedAttention(*this, threads).scratch_floats()
                                       : threads * scratch_floats_per_thread();
}

void Attention::run(const VectorKernels& kernels, ThreadPool& pool, const float* q, const void* k,
                    const void* v, std::span<const int64_t> keys, float* out, float* scratch) const {
  if (batch * heads * queries * depth == 0) return;
  if (queries < kLeastPackedQueries)
    return StretchedAttention(*this, pool.size()).run(kernels, pool, q, k, v, keys, out, scratch);
  const int64_t parts = std::min(divide_up(pool.size(), batch * heads), divide_up(queries, kQueryBlock));
  pool.run(batch * heads * parts, [&](int64_t task, int thread) {
    const int64_t text = task / parts / heads;
    const int64_t index = task / parts % heads;
    const int64_t query_offset = (text * queries * heads + index) * depth;
    const int64_t key_offset = (text * capacity * key_heads + index / (heads / key_heads)) * depth;
    float* own = scratch + thread * scratch_floats_per_thread();
    const auto as_floats = [&](const void* cache) -> const float* {
      if (cache_type == DType::F32) return static_cast<const float*>(cache) + key_offset;
      for (int64_t key = 0; key < keys[text]; ++key)
        kernels.widen_halves(static_cast<const uint16_t*>(cache) + key_offset + key * key_heads * depth,
                             cache_type, depth, own + key * depth);
      return std::exchange(own, own + round_up(capacity, kPanelColumns) * depth);
    };
    const float* own_keys = as_floats(k);
    const float* own_values = as_floats(v);
    Head(*this, kernels, keys[text], q + query_offset, own_keys, own_values, out + query_offset, own)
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
