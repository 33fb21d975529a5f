// Attention for a tile of queries at a time. f32 is multiplied in f32; the 16-bit types use the tensor cores.

#include "kernels/cuda/attention.cuh"

namespace pirogue::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kTileKeys = 64;  // of a tile

// Rows of kSize elements in shared memory. 16 bytes more put the same packet of 8 neighbouring rows in
// different banks.
template <class T, int kSize>
struct Tile {
  static constexpr int kStride = kSize + kPacketSize<T>;

  T* data;

  __device__ __forceinline__ T* at(int row, int column) const { return data + row * kStride + column; }

  // Starts to fill kRows rows, with zeros beyond `rows` and `size`.
  template <int kRows>
  __device__ __forceinline__ void start_loading(const T* from, int64_t stride, int rows, int size,
                                                bool packed) const {
    if (!packed) {
#pragma unroll 2
      for (int i = threadIdx.x; i < kRows * kSize; i += kThreads) {
        const int row = i / kSize;
        const int column = i % kSize;
        T element{};
        if (row < rows && column < size) element = from[row * stride + column];
        *at(row, column) = element;
      }
      return;
    }
    constexpr int kPackets = kSize / kPacketSize<T>;
    const int column = threadIdx.x % kPackets * kPacketSize<T>;
#pragma unroll
    for (int i = 0; i < kRows; i += kThreads / kPackets) {
      const int row = i + threadIdx.x / kPackets;
      const bool present = row < rows && column < size;
      start_copy(at(row, column), present ? from + row * stride + column : from, present);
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

// While one of the keys' and the values' tiles is in use, the other is being loaded.
template <class T, int kSize>
__global__ void __launch_bounds__(kThreads)
    attend_by_tiles(const __grid_constant__ Attention op, bool packed) {
  using Products = ProductsFor<T, kSize>;
  constexpr int kRows = Products::kRows;
  const Tile<T, kSize> q{static_cast<T*>(dynamic_shared_memory())};
  const Tile<T, kSize> k{q.at(Products::kQueries, 0)};
  const Tile<T, kSize> v{k.at(kTileKeys, 0)};

  // The last queries see the most keys, so they start first.
  const unsigned heads = op.batch * op.heads;
  const int first_query = static_cast<int>((gridDim.x - 1 - blockIdx.x) / heads) * Products::kQueries;
  const Head<T> head(op, blockIdx.x % heads, first_query);
  const int queries =
      op.queries - first_query < Products::kQueries ? op.queries - first_query : Products::kQueries;
  const int end = head.keys_seen_by(queries - 1);
  if (end == 0) return;
  q.template start_loading<Products::kQueries>(head.q, head.query_stride, queries, op.size, packed);
  k.template start_loading<kTileKeys>(head.k, head.key_stride, end, op.size, packed);

  const auto scale = static_cast<float>(op.scale);
  RunningSoftmax<float, kIsHalf<T>> softmax[kRows];
  float sums[kRows][Products::kSums] = {};
#pragma unroll 1
  for (int first = 0; first < end; first += kTileKeys) {
    finish_copies();
    __syncthreads();
    v.template start_loading<kTileKeys>(head.v + first * head.key_stride, head.key_stride, end - first,
                                        op.size, packed);
    float scores[kRows][Products::kScores] = {};
    Products::score(q, k, op.size, scores);

    finish_copies();
    __syncthreads();
    if (const int next = first + kTileKeys; next < end)
      k.template start_loading<kTileKeys>(head.k + next * head.key_stride, head.key_stride, end - next,
                                          op.size, packed);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int seen = head.keys_seen_by(Products::row(i)) - first;
      float largest = -INFINITY;
#pragma unroll
      for (int j = 0; j < Products::kScores; ++j) {
        scores[i][j] = Products::key(j) < seen ? scores[i][j] * scale : -INFINITY;
        largest = std::fmax(largest, scores[i][j]);
      }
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

  constexpr int kWidth = kIsHalf<T> ? 2 : 4;  // a thread's neighbouring columns
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const float inverse = 1 / reduce_lanes(softmax[i].total, Plus(), Products::kLanes);
    const int size = Products::row(i) < queries ? op.size : 0;
    T* result = head.result + Products::row(i) * head.query_stride;
#pragma unroll
    for (int j = 0; j < Products::kSums; j += kWidth) {
      const int column = Products::column(j);
      Packet<T, kWidth> packet;
#pragma unroll
      for (int n = 0; n < kWidth; ++n) {
        packet[n] = narrow<T>(sums[i][j + n] * inverse);
        if (!packed && column + n < size) result[column + n] = packet[n];
      }
      if (packed && column < size) store_packet(result + column, packet);
    }
  }
}

template <class T, int kSize>
void launch_as(const Attention& op, cudaStream_t stream) {
  using Products = ProductsFor<T, kSize>;
  const size_t shared_bytes =
      (Products::kQueries + 2 * kTileKeys) * Tile<T, kSize>::kStride * sizeof(T) + Products::kScratchBytes;
  const int64_t blocks = divide_up(op.queries, Products::kQueries) * op.batch * op.heads;
  launch(attend_by_tiles<T, kSize>, {blocks, kThreads, shared_bytes}, stream, op, has_packed_rows<T>(op));
}

}  // namespace

template <class T>
void launch_attention_by_tiles(const Attention& op, cudaStream_t stream) {
  (op.size <= 64 ? launch_as<T, 64> : launch_as<T, kLargestTiledSize>)(op, stream);
}

template void launch_attention_by_tiles<float>(const Attention&, cudaStream_t);
template void launch_attention_by_tiles<F16>(const Attention&, cudaStream_t);
template void launch_attention_by_tiles<BF16>(const Attention&, cudaStream_t);

}  // namespace pirogue::cuda
