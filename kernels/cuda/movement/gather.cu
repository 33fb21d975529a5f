#include "kernels/cuda/indices.cuh"
#include "kernels/cuda/movement/gather.h"

namespace pirogue::cuda {
namespace {

__device__ __forceinline__ int64_t find_place(const PlacesInADim& places, const Indices& indices,
                                              int64_t slice, const FaultSink& fault) {
  const Divider::Result split = places.index_count.divide(slice);
  const int64_t index = indices[split.remainder];
  if (index == places.padding && index != -1) return -1;
  const int64_t place = find_place(places.dim, index, fault);
  return place < 0 ? -1 : split.quotient * places.dim.held + place;
}

// Without a number of blocks, ptxas spills to fit more of them.
template <class Item, class Places>
__global__ void __launch_bounds__(kBlock, 4)
    gather_items(const Gather gather, const __grid_constant__ Places places, const Divider slice_items) {
  move_items(
      blockIdx.x, gather.slices * slice_items.divisor(),
      [&](int64_t item) {
        const Divider::Result split = slice_items.divide(item);
        const int64_t slice = find_place(places, gather.indices, split.quotient, gather.fault);
        Item value{};
        if (slice >= 0)
          value = static_cast<const Item*>(gather.table)[slice * slice_items.divisor() + split.remainder];
        return value;
      },
      [&](int64_t item, const Item& value) { static_cast<Item*>(gather.result)[item] = value; });
}

__global__ void __launch_bounds__(kBlock)
    set_ones(const Indices indices, int64_t count, const IndexedDim classes, float* result,
             const FaultSink fault) {
  const int64_t at = thread_number();
  if (at >= count) return;
  const int64_t place = find_place(classes, indices[at], fault);
  if (place >= 0) result[at * classes.held + place] = 1;
}

__global__ void __launch_bounds__(kBlock)
    shard_indices(const ShardIndex shard, const int64_t* indices, int64_t* result, int64_t count,
                  const FaultSink fault) {
  move_items(
      blockIdx.x, count, [&](int64_t at) { return indices[at]; },
      [&](int64_t at, int64_t index) {
        if (index < 0 || index >= shard.total) report(fault, 0, index, shard.total);
        result[at] =
            index >= shard.first && index - shard.first < shard.size ? index - shard.first : shard.ignored;
      });
}

template <class Item>
__global__ void __launch_bounds__(kBlock)
    keep_triangle(const Triangle triangle, const Item* x, Item* result) {
  move_items(
      blockIdx.x, triangle.count,
      [&](int64_t at) {
        const Divider::Result place = triangle.columns.divide(at);
        const bool before = place.remainder < triangle.rows.divide(place.quotient).remainder + triangle.edge;
        Item value{};
        if (before == triangle.lower) value = x[at];
        return value;
      },
      [&](int64_t at, const Item& value) { result[at] = value; });
}

}  // namespace

template <class Places>
void launch_gather(const Gather& gather, const Places& places, cudaStream_t stream) {
  with_bits(widest_access(gather.table, gather.result, gather.slice_bytes), [&]<class Item>(Item) {
    const int64_t slice_items = gather.slice_bytes / static_cast<int64_t>(sizeof(Item));
    launch(gather_items<Item, Places>, {blocks_for_items(gather.slices * slice_items)}, stream, gather,
           places, Divider(slice_items));
  });
}

template void launch_gather(const Gather&, const PlacesInADim&, cudaStream_t);
template void launch_gather(const Gather&, const CoordinateLists&, cudaStream_t);
template void launch_gather(const Gather&, const PlacesAlongAxis&, cudaStream_t);

void launch_one_hot(Indices indices, int64_t count, const IndexedDim& classes, float* result, FaultSink fault,
                    cudaStream_t stream) {
  launch(set_ones, thread_each(count), stream, indices, count, classes, result, fault);
}

void launch_shard_index(const ShardIndex& shard, const int64_t* indices, int64_t* result, int64_t count,
                        FaultSink fault, cudaStream_t stream) {
  launch(shard_indices, {blocks_for_items(count)}, stream, shard, indices, result, count, fault);
}

void launch_triangle(const Triangle& triangle, const void* x, void* result, cudaStream_t stream) {
  with_bits(triangle.element_bytes, [&]<class Item>(Item) {
    launch(keep_triangle<Item>, {blocks_for_items(triangle.count)}, stream, triangle,
           static_cast<const Item*>(x), static_cast<Item*>(result));
  });
}

}  // namespace pirogue::cuda
