#include "interpreter/cuda/gpu_limits.h"

#include <algorithm>
#include <array>
#include <limits>

#include "interpreter/cuda/device_program.h"
#include "ir/text.h"
#include "kernels/cuda/runtime/status.h"
#include "kernels/cuda/runtime/stream_clock.h"

namespace pirogue::cuda {
namespace {

// The launches queue up behind the first, which is not timed, so the host's pace does not count.
double least_seconds(cudaStream_t stream, const std::function<void()>& enqueue) {
  constexpr size_t kTrials = 8;
  const StreamClock clock(kTrials + 1);
  for (size_t mark = 0; mark <= kTrials; ++mark) {
    enqueue();
    clock.mark(mark, stream);
  }
  check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  int64_t least = std::numeric_limits<int64_t>::max();
  for (size_t trial = 0; trial < kTrials; ++trial)
    least = std::min(least, clock.nanoseconds_between(trial, trial + 1));
  return static_cast<double>(least) / 1e9;
}

Kernel square_product(int64_t side, Context& context) {
  const Precision precision = context.precision();
  const char* dtype = precision == Precision::F16 ? "f16" : precision == Precision::BF16 ? "bf16" : "f32";
  const Module module = parse_module(fmt::format(R"(program {{
      %x = data() {{name = "x"}} : {0}[{1}, {1}]
      %y = matmul(%x, %x)
    }})",
                                                 dtype, side),
                                     "the GPU's limits");
  return device_kernels().bind(signature_of(module, module.body.ops[1]), context).value();
}

}  // namespace

cpu::MachineLimits measure_limits(Precision precision) {
  constexpr std::string_view kPurpose = "measuring its limits";
  Gpu gpu(precision);
  cudaStream_t stream = gpu.stream.get();
  // The work grows with the GPU. A matrix fits in `bytes`.
  const int64_t multiprocessors = gpu.context.multiprocessors();
  const int64_t bytes = multiprocessors * (2 << 20);
  const int64_t side = 32 * std::min<int64_t>(multiprocessors, 256);
  const std::shared_ptr<std::byte> from = allocate_on_device(bytes, kPurpose);
  const std::shared_ptr<std::byte> to = allocate_on_device(bytes, kPurpose);
  check(cudaMemsetAsync(from.get(), 0, bytes, stream), "cudaMemsetAsync");

  const double copy_seconds = least_seconds(stream, [&] {
    check(cudaMemcpyAsync(to.get(), from.get(), bytes, cudaMemcpyDeviceToDevice, stream), "cudaMemcpyAsync");
  });
  const Kernel product = square_product(side, gpu.context);
  const std::shared_ptr<std::byte> workspace =
      allocate_on_device(static_cast<int64_t>(product.workspace_bytes), kPurpose);
  const std::array<const void*, 2> operands = {from.get(), from.get()};
  void* result = to.get();
  const double product_seconds = least_seconds(stream, [&] {
    product.enqueue(
        {operands.data(), &result, workspace.get(), stream, gpu.context.fault_sink(1), gpu.context});
  });
  const double bytes_per_second = static_cast<double>(2 * bytes) / copy_seconds;
  return {static_cast<double>(2 * side * side * side) / product_seconds, bytes_per_second, bytes_per_second};
}

}  // namespace pirogue::cuda
