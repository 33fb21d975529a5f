#include "kernels/cuda/indices.cuh"
#include "kernels/cuda/movement/scatter.h"

namespace pirogue::cuda {
namespace {

template <class Finder>
__global__ void find_targets(const __grid_constant__ Finder finder, const Indices indices, int64_t* targets,
                             int64_t count, const FaultSink fault) {
  const int64_t update = thread_number();
  if (update < count) targets[update] = find_place(finder, indices, update, fault);
}

// A thread for each element of each update. That of a slice's first update does all of them.
template <class T>
__global__ void merge_updates(const __grid_constant__ Scatter scatter, const int64_t* targets,
                              const Ranked* order, const T* updates, T* x) {
  const auto [first, element] = scatter.slice_size.divide(thread_number());
  if (first >= scatter.updates) return;
  const Ranked own = order[first];
  const int64_t slice = targets[own.index];
  if (slice < 0 || (first > 0 && order[first - 1].key == own.key)) return;
  T& place = x[slice * scatter.slice_size.divisor() + element];
  Wide<T> value = widen(place);
  int64_t next = first;
  for (; next < scatter.updates && order[next].key == own.key; ++next) {
    const T update = updates[scatter.sources[order[next].index] * scatter.slice_size.divisor() + element];
    value = scatter.merge.apply(value, widen(update), next == first);
  }
  place = narrow<T>(scatter.merge.finish(value, next - first));
}

}  // namespace

template <class Finder>
void launch_find_targets(const Finder& finder, Indices indices, int64_t* targets, int64_t count,
                         FaultSink fault, cudaStream_t stream) {
  launch(find_targets<Finder>, thread_each(count), stream, finder, indices, targets, count, fault);
}

template <class T>
void launch_scatter(const Scatter& scatter, const int64_t* targets, const Ranked* order, const T* updates,
                    T* x, cudaStream_t stream) {
  launch(merge_updates<T>, thread_each(scatter.updates * scatter.slice_size.divisor()), stream, scatter,
         targets, order, updates, x);
}

template void launch_find_targets(const CoordinateLists&, Indices, int64_t*, int64_t, FaultSink,
                                  cudaStream_t);
template void launch_find_targets(const PlacesAlongAxis&, Indices, int64_t*, int64_t, FaultSink,
                                  cudaStream_t);
template void launch_scatter(const Scatter&, const int64_t*, const Ranked*, const F16*, F16*, cudaStream_t);
template void launch_scatter(const Scatter&, const int64_t*, const Ranked*, const BF16*, BF16*, cudaStream_t);
template void launch_scatter(const Scatter&, const int64_t*, const Ranked*, const float*, float*,
                             cudaStream_t);
template void launch_scatter(const Scatter&, const int64_t*, const Ranked*, const double*, double*,
                             cudaStream_t);
template void launch_scatter(const Scatter&, const int64_t*, const Ranked*, const int64_t*, int64_t*,
                             cudaStream_t);
template void launch_scatter(const Scatter&, const int64_t*, const Ranked*, const C128*, C128*, cudaStream_t);

}  // namespace pirogue::cuda
