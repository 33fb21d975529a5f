// Copies, casts and fills of strided boxes.

#include "kernels/cuda/movement/box_launch.h"
#include "kernels/cuda/position.cuh"

namespace pirogue::cuda {
namespace {

template <class To, class From>
__device__ __forceinline__ To item_as(From item) {
  if constexpr (std::is_same_v<From, To>) {
    return item;
  } else {
    return narrow<To>(widen(item));
  }
}

template <class From, class To>
__device__ __forceinline__ void copy_items(const StridedBox& box, int64_t block, To* to) {
  struct Carried {
    From item;
    int64_t to;
  };
  move_items(
      block, box.count,
      [&](int64_t item) {
        const StridedBox::Offsets offsets = box.offsets_of(item);
        return Carried{static_cast<const From*>(box.from)[offsets.from], offsets.to};
      },
      [&](int64_t /*item*/, const Carried& carried) { to[carried.to] = item_as<To>(carried.item); });
}

template <class Item>
__global__ void __launch_bounds__(kBlock)
    copy_box(const __grid_constant__ StridedBox box, const Shift shift) {
  await_earlier_kernels();
  auto* to = static_cast<Item*>(box.to);
  if (shift.position.index.data != nullptr) {
    const int64_t position = read_position(shift.position);
    if (position < 0) return;
    to += position * (shift.row_bytes / static_cast<int64_t>(sizeof(Item)));
  }
  copy_items<Item>(box, blockIdx.x, to);
}

struct Boxes {
  StridedBox boxes[kMostBoxesInALaunch];
  uint32_t ends[kMostBoxesInALaunch];  // of each one's blocks
};

template <class From, class To>
__global__ void __launch_bounds__(kBlock) copy_boxes(const __grid_constant__ Boxes all) {
  await_earlier_kernels();
  int index = 0;
  while (blockIdx.x >= all.ends[index]) ++index;
  const StridedBox& box = all.boxes[index];
  copy_items<From>(box, blockIdx.x - (index == 0 ? 0 : all.ends[index - 1]), static_cast<To*>(box.to));
}

template <class Item>
constexpr int kTile = sizeof(Item) <= 4 ? 64 : 32;

// A block reads a tile along dim 1 and writes it along dim 0, so that both are coalesced.
template <class Item, class To>
__global__ void __launch_bounds__(kBlock)
    transpose_tiles(const __grid_constant__ StridedBox box, const Divider tiles0, const Divider tiles1) {
  constexpr int kSide = kTile<Item>;
  constexpr int kLines = kBlock / kSide;  // that the block covers at once
  // The padding puts the items of a column in different banks.
  __shared__ Item tile[kSide][kSide + (sizeof(Item) < 4 ? 4 / sizeof(Item) : 1)];

  const Divider::Result along1 = tiles1.divide(blockIdx.x);
  const Divider::Result along0 = tiles0.divide(along1.quotient);
  const StridedBox::Offsets plane = box.offsets_of(along0.quotient, 2);
  const int64_t start0 = along0.remainder * kSide;
  const int64_t start1 = along1.remainder * kSide;
  const auto within_tile = [](int64_t rest) { return rest < kSide ? static_cast<int>(rest) : kSide; };
  const int size0 = within_tile(box.dims[0].count.divisor() - start0);
  const int size1 = within_tile(box.dims[1].count.divisor() - start1);
  const int along = threadIdx.x % kSide;
  const int line = threadIdx.x / kSide;

  const int64_t from_stride = box.dims[0].from_stride;
  const Item* from =
      static_cast<const Item*>(box.from) + plane.from + (start0 + line) * from_stride + start1 + along;
  Item items[kSide / kLines] = {};
#pragma unroll
  for (int i = 0; i < kSide / kLines; ++i) {
    if (along < size1 && line + i * kLines < size0) items[i] = from[i * kLines * from_stride];
  }
#pragma unroll
  for (int i = 0; i < kSide / kLines; ++i) tile[line + i * kLines][along] = items[i];
  __syncthreads();

  const int64_t to_stride = box.dims[1].to_stride;
  To* to = static_cast<To*>(box.to) + plane.to + (start1 + line) * to_stride + start0 + along;
#pragma unroll
  for (int i = 0; i < kSide / kLines; ++i) {
    if (along < size0 && line + i * kLines < size1)
      to[i * kLines * to_stride] = item_as<To>(tile[along][line + i * kLines]);
  }
}

template <class Item>
__global__ void __launch_bounds__(kBlock) fill_items(Item* to, const Item value, int64_t count) {
  move_items(
      blockIdx.x, count, [&](int64_t /*item*/) { return value; },
      [&](int64_t item, const Item& loaded) { to[item] = loaded; });
}

template <class From, class To>
void launch_together(const StridedBox* boxes, int count, cudaStream_t stream) {
  Boxes all{};
  int64_t blocks = 0;
  for (int i = 0; i < count; ++i) {
    all.boxes[i] = boxes[i];
    blocks += blocks_for_items(boxes[i].count);
    all.ends[i] = static_cast<uint32_t>(blocks);
  }
  launch_early(copy_boxes<From, To>, {blocks}, stream, all);
}

template <class From, class To>
void launch_by_tiles(const StridedBox& box, cudaStream_t stream) {
  const int64_t size0 = box.dims[0].count.divisor();
  const int64_t size1 = box.dims[1].count.divisor();
  const int64_t tiles0 = divide_up(size0, kTile<From>);
  const int64_t tiles1 = divide_up(size1, kTile<From>);
  launch(transpose_tiles<From, To>, {box.count / (size0 * size1) * tiles0 * tiles1}, stream, box,
         Divider(tiles0), Divider(tiles1));
}

}  // namespace

void launch_copy(const StridedBox& box, int64_t item_bytes, const Shift& shift, cudaStream_t stream) {
  // An empty box still has its position checked.
  const int64_t blocks = box.count > 0 ? blocks_for_items(box.count) : 1;
  with_bits(item_bytes,
            [&]<class Item>(Item) { launch_early(copy_box<Item>, {blocks}, stream, box, shift); });
}

void launch_copies(const StridedBox* boxes, int count, int64_t item_bytes, cudaStream_t stream) {
  with_bits(item_bytes, [&]<class Item>(Item) { launch_together<Item, Item>(boxes, count, stream); });
}

void launch_transpose(const StridedBox& box, int64_t item_bytes, cudaStream_t stream) {
  with_bits(item_bytes, [&]<class Item>(Item) { launch_by_tiles<Item, Item>(box, stream); });
}

template <class From, class To>
CastLaunchers cast_launchers() {
  return {launch_together<From, To>, launch_by_tiles<From, To>};
}

template CastLaunchers cast_launchers<float, F16>();
template CastLaunchers cast_launchers<float, BF16>();
template CastLaunchers cast_launchers<F16, float>();
template CastLaunchers cast_launchers<BF16, float>();

void launch_fill(void* to, const unsigned char (&pattern)[16], int64_t item_bytes, int64_t count,
                 cudaStream_t stream) {
  with_bits(item_bytes, [&]<class Item>(Item value) {
    memcpy(&value, pattern, sizeof(value));
    launch(fill_items<Item>, {blocks_for_items(count)}, stream, static_cast<Item*>(to), value, count);
  });
}

}  // namespace pirogue::cuda
