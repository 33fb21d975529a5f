// Attention for a tile of queries at a time. f32 is multiplied in f32; the 16-bit types use the tensor cores.

#include "kernels/cuda/decoder/attention_parts.cuh"

namespace pirogue::cuda {
namespace {

constexpr int kTileKeys = 64;  // of a tile
// Joining parts costs as much as a few tiles do.
constexpr int kMostUnsplitTiles = 3;

// Rows of kSize elements in shared memory. 16 bytes more put the same packet of 8 neighbouring rows in
// different banks.
template <class T, int kSize>
struct Tile {
  static constexpr int kStride = kSize + kPacketSize<T>;

  T* data;

  __device__ __forceinline__ T* at(int row, int column) const { return data + row * kStride + column; }

  // Starts to fill kRows rows, with zeros beyond `rows` and `size`. Row r is at `from + offset(r)`.
  template <int kRows, class Offset>
  __device__ __forceinline__ void start_loading(const T* from, Offset offset, int rows, int size,
                                                bool packed) const {
    if (!packed) {
#pragma unroll 2
      for (int i = threadIdx.x; i < kRows * kSize; i += kTileThreads) {
        const int row = i / kSize;
        const int column = i % kSize;
        T element{};
        if (row < rows && column < size) element = from[offset(row) + column];
        *at(row, column) = element;
      }
      return;
    }
    constexpr int kPackets = kSize / kPacketSize<T>;
    const int column = threadIdx.x % kPackets * kPacketSize<T>;
#pragma unroll
    for (int i = 0; i < kRows; i += kTileThreads / kPackets) {
      const int row = i + threadIdx.x / kPackets;
      const bool present = row < rows && column < size;
      start_copy(at(row, column), present ? from + offset(row) + column : from, present);
    }
  }
};

// A thread has 4 queries. Of the scores it has the keys lane, lane + 16 and so on, and of the result a packet
// in every 64 columns, its lane being one of 16.
template <int kSize>
class FloatProducts {
 public:
  static constexpr int kQueries = 32;
  static constexpr int kRows = 4;
  static constexpr int kLanes = 16;  // that share a query
  static constexpr int kScores = kTileKeys / kLanes;
  static constexpr int kSums = kSize / kLanes;
  static constexpr int kNeighbours = 4;  // among a thread's columns
  static constexpr size_t kScratchBytes = kQueries * Tile<float, kTileKeys>::kStride * sizeof(float);

  __device__ __forceinline__ static int row(int i) { return threadIdx.x / kLanes * kRows + i; }
  __device__ __forceinline__ static int key(int j) { return threadIdx.x % kLanes + j * kLanes; }
  __device__ __forceinline__ static int column(int j) {
    return j / 4 * 64 + threadIdx.x % kLanes * 4 + j % 4;
  }

  __device__ __forceinline__ static void score(const Tile<float, kSize>& q, const Tile<float, kSize>& k,
                                               int size, float (&scores)[kRows][kScores]) {
#pragma unroll 4
    for (int depth = 0; depth < size; depth += 4) {
      Packet<float, 4> keys[kScores];
#pragma unroll
      for (int j = 0; j < kScores; ++j) keys[j] = load_packet<4>(k.at(key(j), depth));
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Packet<float, 4> query = load_packet<4>(q.at(row(i), depth));
#pragma unroll
        for (int j = 0; j < kScores; ++j) {
#pragma unroll
          for (int d = 0; d < 4; ++d) scores[i][j] += query[d] * keys[j][d];
        }
      }
    }
  }

  // The lanes of a query hand each other its weights through `scratch`.
  __device__ __forceinline__ static void weigh(const float (&weights)[kRows][kScores],
                                               const Tile<float, kSize>& v, void* scratch,
                                               float (&sums)[kRows][kSums]) {
    const Tile<float, kTileKeys> shared{static_cast<float*>(scratch)};
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kScores; ++j) *shared.at(row(i), key(j)) = weights[i][j];
    }
    __syncwarp();
#pragma unroll 2
    for (int first = 0; first < kTileKeys; first += 4) {
      Packet<float, 4> four[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) four[i] = load_packet<4>(shared.at(row(i), first));
#pragma unroll
      for (int d = 0; d < 4; ++d) {
#pragma unroll
        for (int j = 0; j < kSums; j += 4) {
          const Packet<float, 4> values = load_packet<4>(v.at(first + d, column(j)));
#pragma unroll
          for (int n = 0; n < kRows * 4; ++n) sums[n / 4][j + n % 4] += four[n / 4][d] * values[n % 4];
        }
      }
    }
  }
};

// A warp has 16 queries, laid out as `multiply_tiles` says: a thread has two of them, and two of every 8
// keys or columns.
template <class T, int kSize>
class HalfProducts {
 public:
  static constexpr int kQueries = 64;
  static constexpr int kRows = 2;
  static constexpr int kLanes = 4;
  static constexpr int kScores = kTileKeys / kLanes;
  static constexpr int kSums = kSize / kLanes;
  static constexpr int kNeighbours = 2;
  static constexpr size_t kScratchBytes = 0;

  __device__ __forceinline__ static int row(int i) { return threadIdx.x / kWarp * 16 + lane() / 4 + i * 8; }
  __device__ __forceinline__ static int key(int j) { return j / 2 * 8 + lane() % 4 * 2 + j % 2; }
  __device__ __forceinline__ static int column(int j) { return key(j); }

  __device__ __forceinline__ static void score(const Tile<T, kSize>& q, const Tile<T, kSize>& k, int size,
                                               float (&scores)[kRows][kScores]) {
#pragma unroll
    for (int depth = 0; depth < kSize; depth += 16) {
      if (depth >= size) break;
      uint32_t queries[4];
      load_matrices(queries, q.at(threadIdx.x / kWarp * 16 + lane() % 16, depth + lane() / 16 * 8));
#pragma unroll
      for (int first = 0; first < kTileKeys; first += 16) {
        uint32_t keys[4];
        load_matrices(keys, k.at(first + lane() / 16 * 8 + lane() % 8, depth + lane() / 8 % 2 * 8));
        add_products(scores, first, queries, keys);
      }
    }
  }

  // The scores of 16 keys lie just as the first factor of a product must.
  __device__ __forceinline__ static void weigh(const float (&weights)[kRows][kScores],
                                               const Tile<T, kSize>& v, void* /*scratch*/,
                                               float (&sums)[kRows][kSums]) {
#pragma unroll
    for (int first = 0; first < kTileKeys; first += 16) {
      uint32_t factors[4];
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const int j = first / 4 + n / 2 * 2;
        factors[n] = pack_halves<T>(weights[n % 2][j], weights[n % 2][j + 1]);
      }
#pragma unroll
      for (int at = 0; at < kSize; at += 16) {
        uint32_t values[4];
        load_matrices_transposed(values, v.at(first + lane() % 16, at + lane() / 16 * 8));
        add_products(sums, at, factors, values);
      }
    }
  }

 private:
  __device__ __forceinline__ static int lane() { return threadIdx.x % kWarp; }

  // To the 16 columns from `first` on.
  template <int kCount>
  __device__ __forceinline__ static void add_products(float (&sums)[kRows][kCount], int first,
                                                      const uint32_t (&a)[4], const uint32_t (&b)[4]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int j = first / 4 + half * 2;
      float four[4] = {sums[0][j], sums[0][j + 1], sums[1][j], sums[1][j + 1]};
      multiply_tiles<T>(four, a, b[half * 2], b[half * 2 + 1]);
#pragma unroll
      for (int n = 0; n < 4; ++n) sums[n / 2][j + n % 2] = four[n];
    }
  }
};

template <class T, int kSize>
using ProductsFor = std::conditional_t<kIsHalf<T>, HalfProducts<T, kSize>, FloatProducts<kSize>>;

// Adds the keys from `begin` to `end` to the rows' softmax and sums. While one of the keys' and the values'
// tiles is in use, the other is being loaded.
template <class T, int kSize, class Products, class Softmax>
__device__ __forceinline__ void pass_over_keys(const TileRows<T>& rows, int begin, int end, float scale,
                                               bool packed, Softmax (&softmax)[Products::kRows],
                                               float (&sums)[Products::kRows][Products::kSums]) {
  constexpr int kRows = Products::kRows;
  const Head<T>& head = rows.head;
  const Tile<T, kSize> q{static_cast<T*>(dynamic_shared_memory())};
  const Tile<T, kSize> k{q.at(Products::kQueries, 0)};
  const Tile<T, kSize> v{k.at(kTileKeys, 0)};
  const auto start_loading = [&](const Tile<T, kSize>& tile, const T* all, int first) {
    tile.template start_loading<kTileKeys>(
        all + first * head.key_stride, [&](int row) { return row * head.key_stride; }, end - first, rows.size,
        packed);
  };
  start_loading(k, head.k, begin);
  start_loading(v, head.v, begin);
  q.template start_loading<Products::kQueries>(
      head.q, [&](int row) { return rows.offset(row); }, rows.count, rows.size, packed);

  const bool warp_has_rows = threadIdx.x / kWarp * (Products::kQueries * kWarp / kTileThreads) < rows.count;
  int seen[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) seen[i] = rows.keys_seen_by(Products::row(i));
  const int seen_by_all = rows.keys_seen_by(0);
#pragma unroll 1
  for (int first = begin; first < end; first += kTileKeys) {
    finish_copies();
    __syncthreads();
    if (first != begin) start_loading(v, head.v, first);
    float scores[kRows][Products::kScores] = {};
    if (warp_has_rows) Products::score(q, k, rows.size, scores);

    finish_copies();
    __syncthreads();
    if (first + kTileKeys < end) start_loading(k, head.k, first + kTileKeys);
    if (!warp_has_rows) continue;
#pragma unroll
    for (int n = 0; n < kRows * Products::kScores; ++n)
      scores[n % kRows][n / kRows] *= scale * Softmax::kUnit;
    if (first + kTileKeys > seen_by_all) {
#pragma unroll
      for (int n = 0; n < kRows * Products::kScores; ++n) {
        if (first + Products::key(n / kRows) >= seen[n % kRows]) scores[n % kRows][n / kRows] = -INFINITY;
      }
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      float largest = -INFINITY;
#pragma unroll
      for (int j = 0; j < Products::kScores; ++j) largest = std::fmax(largest, scores[i][j]);
      const float factor = softmax[i].raise(reduce_lanes(largest, Larger(), Products::kLanes));
#pragma unroll
      for (int j = 0; j < Products::kScores; ++j) {
        scores[i][j] = softmax[i].weight(scores[i][j]);
        softmax[i].total += scores[i][j];
      }
#pragma unroll
      for (int j = 0; j < Products::kSums; ++j) sums[i][j] *= factor;
    }
    Products::weigh(scores, v, v.at(kTileKeys, 0), sums);
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) softmax[i].total = reduce_lanes(softmax[i].total, Plus(), Products::kLanes);
}

// Stores the thread's columns of a row, times `factor`. Returns whether any is NaN.
template <class Products, class T>
__device__ __forceinline__ bool store_row(const float (&sums)[Products::kSums], float factor, T* row,
                                          int size, bool packed) {
  constexpr int kWidth = Products::kNeighbours;
  bool has_nan = false;
#pragma unroll
  for (int j = 0; j < Products::kSums; j += kWidth) {
    const int column = Products::column(j);
    Packet<T, kWidth> packet;
#pragma unroll
    for (int n = 0; n < kWidth; ++n) {
      packet[n] = narrow<T>(sums[j + n] * factor);
      has_nan |= scalar::is_nan(sums[j + n]);
      if (!packed && column + n < size) row[column + n] = packet[n];
    }
    if (packed && column < size) store_packet(row + column, packet);
  }
  return has_nan;
}

// The blocks along y split the keys.
template <class T, int kSize>
__global__ void __launch_bounds__(kTileThreads, kSize <= 64 && kIsHalf<T> ? 3 : 2)
    attend_by_tiles(const __grid_constant__ Attention op, const KeySplits splits,
                    const __grid_constant__ Divider group, bool packed) {
  using Products = ProductsFor<T, kSize>;
  constexpr int kRows = Products::kRows;
  __shared__ bool any_nan;
  if (threadIdx.x == 0) any_nan = false;
  await_earlier_kernels();

  // The last queries see the most keys, so they start first.
  const unsigned key_heads = op.batch * op.key_heads;
  const auto heads_each = static_cast<int>(group.divisor());
  const int all_rows = op.queries * heads_each;
  const int first_row = static_cast<int>((gridDim.x - 1 - blockIdx.x) / key_heads) * Products::kQueries;
  const TileRows<T> rows{Head<T>(op, blockIdx.x % key_heads * heads_each, 0), group, first_row,
                         scalar::minimum(all_rows - first_row, Products::kQueries), op.size};

  // The keys are divided here, as only the device knows how many the cache holds.
  const int seen = rows.keys_seen_by(rows.count - 1), tiles = (seen + kTileKeys - 1) / kTileKeys;
  const int share =
      kTileKeys * (tiles <= kMostUnsplitTiles ? kMostUnsplitTiles : (tiles - 1) / splits.splits + 1);
  const int parts = (seen + share - 1) / share, split = static_cast<int>(blockIdx.y);
  if (split >= parts) return;

  const auto scale = static_cast<float>(op.scale);
  RunningSoftmax<float, kIsHalf<T>> softmax[kRows];
  float sums[kRows][Products::kSums] = {};
  pass_over_keys<T, kSize, Products>(rows, split * share, split == parts - 1 ? seen : (split + 1) * share,
                                     scale, packed, softmax, sums);

  bool has_nan = false;
  if (parts == 1) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (Products::row(i) >= rows.count) continue;
      has_nan |= store_row<Products>(sums[i], 1 / softmax[i].total,
                                     rows.head.result + rows.offset(Products::row(i)), op.size, packed);
    }
  } else {
    const int part_floats = scalar::minimum(all_rows, Products::kQueries) * kPartStride<kSize>;
    float* first_part = static_cast<float*>(splits.parts) + int64_t{blockIdx.x} * splits.splits * part_floats;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (Products::row(i) >= rows.count) continue;
      float* part = first_part + split * part_floats + Products::row(i) * kPartStride<kSize>;
      store_row<Products>(sums[i], 1, part, kSize, true);
      if (threadIdx.x % Products::kLanes == 0)
        store_packet(part + kSize, Packet<float, 2>{softmax[i].largest, softmax[i].total});
    }
    if (!is_last_to_finish(splits.counters + blockIdx.x, parts)) return;
    has_nan = join_tile_parts<T, kSize>(rows, first_part, parts, part_floats);
  }

  if (!op.causal || op.queries == 1) return;
  if (has_nan) any_nan = true;
  __syncthreads();
  if (any_nan) redo_nans(rows, scale);
}

template <class T, int kSize>
AttentionBlocks tile_blocks(const Attention& op) {
  constexpr int64_t kQueries = ProductsFor<T, kSize>::kQueries;
  const int64_t rows = int64_t{op.queries} * op.heads / op.key_heads;
  return {divide_up(rows, kQueries) * op.batch * op.key_heads,
          scalar::minimum(rows, kQueries) * kPartStride<kSize> * int64_t{sizeof(float)}};
}

template <class T, int kSize>
void launch_tiles(const Attention& op, KeySplits splits, cudaStream_t stream) {
  using Products = ProductsFor<T, kSize>;
  const size_t shared_bytes =
      (Products::kQueries + 2 * kTileKeys) * Tile<T, kSize>::kStride * sizeof(T) + Products::kScratchBytes;
  launch_early(attend_by_tiles<T, kSize>,
               {tile_blocks<T, kSize>(op).count, kTileThreads, shared_bytes, splits.splits}, stream, op,
               splits, Divider(op.heads / op.key_heads), has_packed_rows<T>(op));
}

}  // namespace

template <class T>
AttentionBlocks blocks_by_tiles(const Attention& op) {
  return (op.size <= 64 ? tile_blocks<T, 64> : tile_blocks<T, kLargestTiledSize>)(op);
}

template <class T>
void launch_attention_by_tiles(const Attention& op, KeySplits splits, cudaStream_t stream) {
  (op.size <= 64 ? launch_tiles<T, 64> : launch_tiles<T, kLargestTiledSize>)(op, splits, stream);
}

#define PIROGUE_INSTANTIATE(T)                              \
  template decltype(blocks_by_tiles<T>) blocks_by_tiles<T>; \
  template decltype(launch_attention_by_tiles<T>) launch_attention_by_tiles<T>;
PIROGUE_INSTANTIATE(float)
PIROGUE_INSTANTIATE(F16)
PIROGUE_INSTANTIATE(BF16)
#undef PIROGUE_INSTANTIATE

}  // namespace pirogue::cuda
