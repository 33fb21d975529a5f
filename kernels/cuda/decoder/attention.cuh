#pragma once

#include "kernels/cuda/decoder/attention.h"
#include "kernels/cuda/position.cuh"
#include "kernels/cuda/running_softmax.cuh"

namespace pirogue::cuda {

// One head of one sample, from some query on.
template <class T>
struct Head {
  const T* q;
  const T* k;
  const T* v;
  T* result;
  int64_t query_stride;
  int64_t key_stride;
  // Query i from there sees first_seen + i * growth keys. Both are 0 after a bad position.
  int first_seen;
  int growth;

  // `number` counts heads over all samples.
  __device__ __forceinline__ Head(const Attention& op, unsigned number, int query)
      : query_stride(int64_t{op.heads} * op.size), key_stride(int64_t{op.key_heads} * op.size) {
    const unsigned sample = number / op.heads;
    const unsigned head = number - sample * op.heads;
    const int64_t at = (int64_t{sample} * op.queries + query) * query_stride + int64_t{head} * op.size;
    const int64_t key_at =
        int64_t{sample} * op.keys * key_stride + int64_t{head / (op.heads / op.key_heads)} * op.size;
    q = static_cast<const T*>(op.q) + at;
    k = static_cast<const T*>(op.k) + key_at;
    v = static_cast<const T*>(op.v) + key_at;
    result = static_cast<T*>(op.result) + at;

    const bool has_position = op.position.index.data != nullptr;
    const int earlier = has_position ? static_cast<int>(read_position(op.position)) : op.keys - op.queries;
    const bool bad = has_position && earlier < 0;
    first_seen = bad ? 0 : earlier + (op.causal ? query + 1 : op.queries);
    growth = op.causal && !bad ? 1 : 0;
  }

  __device__ __forceinline__ int keys_seen_by(int query) const { return first_seen + query * growth; }
};

// Each block calls it once it has written its part. Says whether all the other parts are there too.
__device__ __forceinline__ bool is_last_to_finish(uint32_t* counter, int parts) {
  __shared__ bool is_last;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();  // after the barrier, it covers the whole block's stores
    is_last = atomicAdd(counter, 1U) == parts - 1;
    if (is_last) *counter = 0;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

template <class T>
bool has_packed_rows(const Attention& op) {
  return widest_access(op.q, op.k, op.v, op.result, op.size * sizeof(T)) == 16;
}

}  // namespace pirogue::cuda
