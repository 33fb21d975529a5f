// Blocks sort tiles of a line, and the tiles' runs are then merged, several at a time. A run keeps only as
// many elements as are wanted, so after the first launch a top-k has little left to do.

#include <utility>

#include "kernels/cuda/reductions/ranking.cuh"

namespace pirogue::cuda {
namespace {

constexpr int kTileBits = 10;
constexpr int kSlots = 1 << kTileBits;
constexpr int kRunsPerMerge = 8;

// The sorted runs of a line, each made from `span` of its elements. They lie one after another.
struct Runs {
  Runs() = default;
  Runs(const Sort& sort, int64_t run_span)
      : span(run_span),
        count(divide_up(sort.lines.length, span)),
        size(scalar::minimum(sort.count, span)),
        last_size(scalar::minimum(sort.count, sort.lines.length - (count - 1) * span)),
        per_line((count - 1) * size.divisor() + last_size) {}

  __device__ __forceinline__ int64_t size_of(int64_t run) const {
    return run == count - 1 ? last_size : size.divisor();
  }

  int64_t span = 0;
  int64_t count = 0;
  Divider size;  // of all but the last
  int64_t last_size = 0;
  Divider per_line;
};

int tile_bits_of(const Sort& sort) {
  int bits = 0;
  while (bits < kTileBits && int64_t{1} << bits < sort.lines.length) ++bits;
  return bits;
}

// A bitonic network, with a thread for each pair of slots. Short lines share a block.
template <class T>
__global__ void __launch_bounds__(kSlots / 2)
    sort_tiles(const Sort sort, const T* x, Ranked* out, const Runs runs, const Divider tiles,
               int tile_bits) {
  __shared__ Ranked slots[kSlots];
  const int width = 1 << tile_bits;
  const auto tile_of = [&](int slot) {
    return tiles.divide((int64_t{blockIdx.x} * kSlots + slot) >> tile_bits);
  };
  for (int slot = static_cast<int>(threadIdx.x); slot < kSlots; slot += kSlots / 2) {
    const auto [line, tile] = tile_of(slot);
    const int64_t index = tile * width + (slot & (width - 1));
    slots[slot] = last_ranked();
    if (line < sort.lines.count && index < sort.lines.length)
      slots[slot] = {key_of(widen(x[sort.lines.start_of(line) + index * sort.lines.step()]), sort.descending),
                     index};
  }
  __syncthreads();
  for (int size = 2; size <= width; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      const int low = 2 * static_cast<int>(threadIdx.x) - (static_cast<int>(threadIdx.x) & (distance - 1));
      const Ranked first = slots[low], second = slots[low + distance];
      const bool rising = size == width || (low & size) == 0;
      if (comes_before(second, first) == rising) {
        slots[low] = second;
        slots[low + distance] = first;
      }
      __syncthreads();
    }
  }
  for (int slot = static_cast<int>(threadIdx.x); slot < kSlots; slot += kSlots / 2) {
    const auto [line, tile] = tile_of(slot);
    const int place = slot & (width - 1);
    if (line < sort.lines.count && place < runs.size_of(tile))
      out[line * runs.per_line.divisor() + tile * runs.size.divisor() + place] = slots[slot];
  }
}

// Each element finds its place by counting those before it in the runs that it is merged with.
__global__ void merge_runs(const Ranked* in, Ranked* out, int64_t lines, const Runs from, const Runs to) {
  const auto [line, offset] = from.per_line.divide(thread_number());
  if (line >= lines) return;
  const Ranked own = in[thread_number()];
  const int64_t merged = from.size.divide(offset).quotient / kRunsPerMerge;
  const int64_t end = scalar::minimum(from.count, (merged + 1) * kRunsPerMerge);
  int64_t place = 0;
  for (int64_t run = merged * kRunsPerMerge; run < end; ++run) {
    const Ranked* others = in + line * from.per_line.divisor() + run * from.size.divisor();
    int64_t low = 0, high = from.size_of(run);
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (comes_before(others[middle], own)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place += low;
  }
  if (place < to.size_of(merged))
    out[line * to.per_line.divisor() + merged * to.size.divisor() + place] = own;
}

template <class T>
__global__ void write_sorted(const Sort sort, const Ranked* ranked, const T* x, T* values, int64_t* indices,
                             const Divider count) {
  const int64_t at = thread_number();
  if (at >= sort.lines.count * sort.count) return;
  const auto [rest, inner] = sort.lines.inner.divide(at);
  const auto [outer, place] = count.divide(rest);
  const int64_t step = sort.lines.step();
  const int64_t index = ranked[(outer * step + inner) * sort.count + place].index;
  values[at] = x[(outer * sort.lines.length + index) * step + inner];
  indices[at] = index;
}

}  // namespace

size_t Sort::workspace_bytes() const {
  if (count == 0) return 0;
  const Runs runs(*this, int64_t{1} << tile_bits_of(*this));
  return (runs.count > 1 ? 2 : 1) * lines.count * runs.per_line.divisor() * sizeof(Ranked);
}

template <class T>
const Ranked* launch_ranking(const Sort& sort, const T* x, void* workspace, cudaStream_t stream) {
  auto* ranked = static_cast<Ranked*>(workspace);
  if (sort.count == 0) return ranked;
  const int tile_bits = tile_bits_of(sort);
  Runs runs(sort, int64_t{1} << tile_bits);
  launch(sort_tiles<T>, {divide_up(sort.lines.count * runs.count << tile_bits, kSlots), kSlots / 2}, stream,
         sort, x, ranked, runs, Divider(runs.count), tile_bits);
  Ranked* spare = ranked + sort.lines.count * runs.per_line.divisor();
  while (runs.count > 1) {
    const Runs merged(sort, runs.span * kRunsPerMerge);
    launch(merge_runs, thread_each(sort.lines.count * runs.per_line.divisor()), stream, ranked, spare,
           sort.lines.count, runs, merged);
    std::swap(ranked, spare);
    runs = merged;
  }
  return ranked;
}

template <class T>
void launch_sort(const Sort& sort, const T* x, T* values, int64_t* indices, void* workspace,
                 cudaStream_t stream) {
  const Ranked* ranked = launch_ranking(sort, x, workspace, stream);
  launch(write_sorted<T>, thread_each(sort.lines.count * sort.count), stream, sort, ranked, x, values,
         indices, Divider(sort.count));
}

template const Ranked* launch_ranking(const Sort&, const int64_t*, void*, cudaStream_t);
template void launch_sort(const Sort&, const F16*, F16*, int64_t*, void*, cudaStream_t);
template void launch_sort(const Sort&, const BF16*, BF16*, int64_t*, void*, cudaStream_t);
template void launch_sort(const Sort&, const float*, float*, int64_t*, void*, cudaStream_t);
template void launch_sort(const Sort&, const double*, double*, int64_t*, void*, cudaStream_t);
template void launch_sort(const Sort&, const int32_t*, int32_t*, int64_t*, void*, cudaStream_t);
template void launch_sort(const Sort&, const int64_t*, int64_t*, int64_t*, void*, cudaStream_t);

}  // namespace pirogue::cuda
