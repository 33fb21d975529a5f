#include "kernels/common/scalar_math.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/reductions/scan.h"

namespace pirogue::cuda {
namespace {

constexpr int kTermsPerThread = 4;

// One segment of one line, in the order of the scan.
template <class T>
class Stretch {
 public:
  using Sum = std::conditional_t<std::is_same_v<T, float>, double, T>;

  __device__ __forceinline__ Stretch(const Scan& scan, Divider::Result segment_and_line, const T* x, T* out)
      : scan_(scan),
        number_(segment_and_line.quotient),
        line_(segment_and_line.remainder),
        segment_(scan.segments[number_]),
        terms_(x + scan.x.start_of(line_)),
        results_(out + scan.out.start_of(line_)) {}

  __device__ __forceinline__ int64_t size() const { return segment_.end - segment_.begin; }
  __device__ __forceinline__ Sum neutral() const { return Sum(scan_.product ? 1 : 0); }
  __device__ __forceinline__ Sum join(Sum a, Sum b) const {
    return scan_.product ? scalar::multiply(a, b) : scalar::add(a, b);
  }

  __device__ __forceinline__ Sum start(const T* totals) const {
    Sum sum = neutral();
    for (int64_t i = segment_.earlier_begin; i < segment_.earlier_end; ++i)
      sum = scalar::add<Sum>(sum, totals[scan_.totals.start_of(line_) + i * scan_.totals.step()]);
    return sum;
  }

  __device__ __forceinline__ Sum term(int64_t step) const {
    return terms_[(place(step) - scan_.x_begin) * scan_.x.step()];
  }

  // Writes the result of a step, and returns the sum after it.
  __device__ __forceinline__ Sum advance(int64_t step, Sum before, Sum term) const {
    const Sum after = join(before, term);
    const int64_t at = place(step) - scan_.out_begin;
    if (!scan_.gives_totals && at >= 0 && at < scan_.out.length)
      results_[at * scan_.out.step()] = static_cast<T>(scan_.exclusive ? before : after);
    return after;
  }

  __device__ __forceinline__ void finish(Sum total) const {
    if (scan_.gives_totals) results_[number_ * scan_.out.step()] = static_cast<T>(total);
  }

 private:
  __device__ __forceinline__ int64_t place(int64_t step) const {
    return scan_.reverse ? segment_.end - 1 - step : segment_.begin + step;
  }

  const Scan& scan_;
  int64_t number_;
  int64_t line_;
  ScanSegment segment_;
  const T* terms_;
  T* results_;
};

template <class T>
__global__ void scan_by_threads(const __grid_constant__ Scan scan, const T* x, const T* totals, T* out,
                                const Divider lines) {
  if (thread_number() >= scan.segment_count * scan.out.count) return;
  const Stretch<T> stretch(scan, lines.divide(thread_number()), x, out);
  auto running = stretch.start(totals);
  for (int64_t step = 0; step < stretch.size(); ++step)
    running = stretch.advance(step, running, stretch.term(step));
  stretch.finish(running);
}

// Each thread sums a few neighbouring terms, learns what comes before them, and goes over them again.
template <class T>
__global__ void scan_by_blocks(const __grid_constant__ Scan scan, const T* x, const T* totals, T* out,
                               const Divider lines) {
  using Sum = typename Stretch<T>::Sum;
  __shared__ Sum of_warps[kBlock / kWarp];
  const Stretch<T> stretch(scan, lines.divide(blockIdx.x), x, out);
  const int lane = static_cast<int>(threadIdx.x) % kWarp, warp = static_cast<int>(threadIdx.x) / kWarp;
  Sum carried = stretch.start(totals);
  for (int64_t tile = 0; tile < stretch.size(); tile += blockDim.x * kTermsPerThread) {
    const int64_t first = tile + threadIdx.x * kTermsPerThread;
    Sum terms[kTermsPerThread];
    Sum total = stretch.neutral();
#pragma unroll
    for (int i = 0; i < kTermsPerThread; ++i) {
      terms[i] = first + i < stretch.size() ? stretch.term(first + i) : stretch.neutral();
      total = stretch.join(total, terms[i]);
    }
    Sum running = stretch.neutral();
    for (int mask = 1; mask < kWarp; mask *= 2) {
      const Sum other = exchange_lanes(total, mask);
      if ((lane & mask) != 0) running = stretch.join(other, running);
      total = stretch.join(total, other);
    }
    if (lane == 0) of_warps[warp] = total;
    __syncthreads();
    for (int other = 0; other < static_cast<int>(blockDim.x) / kWarp; ++other) {
      if (other == warp) running = stretch.join(carried, running);
      carried = stretch.join(carried, of_warps[other]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kTermsPerThread; ++i) {
      if (first + i < stretch.size()) running = stretch.advance(first + i, running, terms[i]);
    }
  }
  if (threadIdx.x == 0) stretch.finish(carried);
}

}  // namespace

template <class T>
void launch_scan(const Scan& scan, const T* x, const T* totals, T* out, cudaStream_t stream) {
  const int64_t stretches = scan.segment_count * scan.out.count;
  const Divider lines(scan.out.count);
  if (scan.x.suit_single_threads())
    return launch(scan_by_threads<T>, thread_each(stretches), stream, scan, x, totals, out, lines);
  const int threads = scan.x.length <= 2 * kWarp * kTermsPerThread ? kWarp : kBlock;
  launch(scan_by_blocks<T>, {stretches, threads}, stream, scan, x, totals, out, lines);
}

template void launch_scan(const Scan&, const float*, const float*, float*, cudaStream_t);
template void launch_scan(const Scan&, const double*, const double*, double*, cudaStream_t);
template void launch_scan(const Scan&, const int64_t*, const int64_t*, int64_t*, cudaStream_t);
template void launch_scan(const Scan&, const C128*, const C128*, C128*, cudaStream_t);

}  // namespace pirogue::cuda
