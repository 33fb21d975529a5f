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

// For few queries, as in decoding, and for whatever the tiles do not take. Up to `splits` blocks share the
// keys of one query and head, and the last of them to finish joins their parts.
struct KeySplits {
  int splits;
  void* parts;         // size + 2 numbers of Wide<T> for each split
  uint32_t* counters;  // one for each query and head
};

template <class T>
void launch_attention_by_rows(const Attention& op, KeySplits splits, cudaStream_t stream);

// For many queries: a block takes a tile of them past tiles of keys, and the scores never reach memory.
inline constexpr int kLargestTiledSize = 128;

template <class T>
void launch_attention_by_tiles(const Attention& op, cudaStream_t stream);

}  // namespace pirogue::cuda
