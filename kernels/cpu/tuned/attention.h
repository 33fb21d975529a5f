#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tuned/vector_kernels.h"

namespace pirogue::cpu::tuned {

// softmax(scale * q k^T) v for each head. q and the result are [batch, queries, heads, depth]; k and v are
// [batch, capacity, key_heads, depth], and neighbouring heads share a key head.
struct Attention {
  int64_t batch = 1;
  int64_t queries = 1;
  int64_t capacity = 1;
  int64_t heads = 1;
  int64_t key_heads = 1;
  int64_t depth = 1;
  float scale = 1;
  bool causal = false;
  DType cache_type = DType::F32;  // of k and v; or f16 or bf16

  // For one head at a time, and for all of a `run`.
  int64_t scratch_floats_per_thread() const;
  int64_t scratch_floats(int threads) const;

  // Only the first `keys` rows of each text's k and v are read, and its query i sits at position keys -
  // queries + i. Every query must see a key: 0 < keys <= capacity, and queries <= keys when causal.
  void run(const VectorKernels& kernels, ThreadPool& pool, const float* q, const void* k, const void* v,
           std::span<const int64_t> keys, float* out, float* scratch) const;
};

// The op `attention_part`.
struct AttentionPart {
  Attention shape;  // its capacity is at least that of any block
  std::vector<int64_t> ends;
  // Each of these is 1 where its operand broadcasts.
  int64_t query_blocks;
  int64_t seen_texts;
  int64_t seen_blocks;

  void run(const VectorKernels& kernels, ThreadPool& pool, const float* q, const float* k, const float* v,
           const int64_t* seen, float* out, float* log_totals, float* scratch) const;
};

}  // namespace pirogue::cpu::tuned
