#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/position.h"

namespace pirogue::cuda {

// q and the result are [batch, queries, heads, size]; k and v are [batch, keys, key_heads, size].
struct Attention {
  const void* q;
  const void* k;
  const void* v;
  void* result;
  int batch;
  int queries;
  int heads;
  int size;
  int keys;
  int key_heads;
  double scale;
  bool causal;
  Position position;
};

// Up to `splits` blocks share the keys of some queries, and the last of them to finish joins their parts.
struct KeySplits {
  int splits;
  void* parts;
  uint32_t* counters;  // one for each such set of blocks
};

// How one way of attending divides the work, before the keys are split.
struct AttentionBlocks {
  int64_t count;
  int64_t part_bytes;  // that each leaves if they are
};

// For a head with one query and keys of its own, and for whatever the tiles do not take.
template <class T>
AttentionBlocks blocks_by_rows(const Attention& op) {
  return {int64_t{op.batch} * op.heads * op.queries, (op.size + 2) * int64_t{sizeof(Wide<T>)}};
}
template <class T>
void launch_attention_by_rows(const Attention& op, KeySplits splits, cudaStream_t stream);

// A block takes a tile of the queries of all the heads that share a key head past tiles of keys. So each key
// is read once for them all, and the scores never reach memory.
inline constexpr int kLargestTiledSize = 128;

template <class T>
AttentionBlocks blocks_by_tiles(const Attention& op);
template <class T>
void launch_attention_by_tiles(const Attention& op, KeySplits splits, cudaStream_t stream);

}  // namespace pirogue::cuda
