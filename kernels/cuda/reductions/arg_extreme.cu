#include "kernels/cuda/reductions/ranking.cuh"

namespace pirogue::cuda {
namespace {

// A longer line is cut into chunks, whose winners meet in a second launch. So a vocabulary keeps many blocks
// busy.
constexpr int64_t kChunk = 2048;

struct Least {
  template <class T>
  __device__ __forceinline__ T operator()(T x, T y) const {
    return y < x ? y : x;
  }
};

template <class T>
__device__ __forceinline__ Ranked contender(T element, int64_t index, bool largest) {
  Wide<T> value = widen(element);
  if constexpr (!std::is_integral_v<T>) {
    if (scalar::is_nan(value)) value = largest ? -INFINITY : INFINITY;
  }
  return {key_of(value, largest), index};
}

__device__ __forceinline__ Ranked contender(Ranked winner, int64_t /*index*/, bool /*largest*/) {
  return winner;
}

// 2^`team_bits` neighbouring threads for each chunk. With several to a line, `out` takes their winners.
template <class T>
__global__ void find_extremes(const ArgExtreme search, const T* x, void* out, const Divider chunks,
                              int team_bits) {
  const int team = 1 << team_bits;
  const int member = static_cast<int>(threadIdx.x) & (team - 1);
  const int64_t item = thread_number() >> team_bits;
  const auto [line, chunk] = chunks.divide(item);
  const bool exists = line < search.lines.count;
  const int64_t end = !exists                         ? 0
                      : chunk == chunks.divisor() - 1 ? search.lines.length
                                                      : (chunk + 1) * kChunk;
  const int64_t start = search.lines.start_of(line);
  Ranked best = last_ranked();
#pragma unroll 4
  for (int64_t index = chunk * kChunk + member; index < end; index += team) {
    const Ranked other = contender(x[start + index * search.lines.step()], index, search.largest);
    if (comes_before(other, best)) best = other;
  }
  const uint64_t key = reduce_threads(best.key, Least{}, team);
  const int64_t index = reduce_threads(best.key == key ? best.index : INT64_MAX, Least{}, team);
  if (!exists || member != 0) return;
  if (chunks.divisor() > 1) {
    static_cast<Ranked*>(out)[item] = {key, index};
  } else if (search.wide) {
    static_cast<int64_t*>(out)[item] = index;
  } else {
    static_cast<int32_t*>(out)[item] = static_cast<int32_t>(index);
  }
}

int64_t chunks_of(const AxisLines& lines) {
  return lines.suit_single_threads() ? 1 : divide_up(lines.length, kChunk);
}

template <class T>
void launch_round(const ArgExtreme& search, const T* x, void* out, int64_t chunks, cudaStream_t stream) {
  constexpr int64_t kElementsPerThread = 8;
  int team_bits = 0;
  while (!search.lines.suit_single_threads() && 1 << team_bits < kBlock &&
         kElementsPerThread << team_bits < search.lines.length)
    ++team_bits;
  launch(find_extremes<T>, thread_each(search.lines.count * chunks << team_bits), stream, search, x, out,
         Divider(chunks), team_bits);
}

}  // namespace

size_t ArgExtreme::workspace_bytes() const {
  return chunks_of(lines) > 1 ? lines.count * chunks_of(lines) * sizeof(Ranked) : 0;
}

template <class T>
void launch_arg_extreme(const ArgExtreme& search, const T* x, void* out, void* workspace,
                        cudaStream_t stream) {
  const int64_t chunks = chunks_of(search.lines);
  launch_round(search, x, chunks > 1 ? workspace : out, chunks, stream);
  if (chunks == 1) return;
  ArgExtreme among_winners = search;
  among_winners.lines.length = chunks;
  among_winners.lines.inner = Divider(1);
  launch_round(among_winners, static_cast<const Ranked*>(workspace), out, 1, stream);
}

template void launch_arg_extreme(const ArgExtreme&, const F16*, void*, void*, cudaStream_t);
template void launch_arg_extreme(const ArgExtreme&, const BF16*, void*, void*, cudaStream_t);
template void launch_arg_extreme(const ArgExtreme&, const float*, void*, void*, cudaStream_t);
template void launch_arg_extreme(const ArgExtreme&, const double*, void*, void*, cudaStream_t);
template void launch_arg_extreme(const ArgExtreme&, const int32_t*, void*, void*, cudaStream_t);
template void launch_arg_extreme(const ArgExtreme&, const int64_t*, void*, void*, cudaStream_t);

}  // namespace pirogue::cuda
