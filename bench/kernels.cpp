// The throughput of the tuned kernels, on shapes from transformers and image models.

#include "bench/support.h"
#include "kernels/cpu/tuned/attention.h"
#include "kernels/cpu/tuned/streaming.h"
#include "kernels/cpu/tuned/winograd.h"

namespace pirogue::bench {
namespace {

namespace tuned = cpu::tuned;

#define PIROGUE_BENCHMARK(...) BENCHMARK_CAPTURE(__VA_ARGS__)->Apply(on_one_and_two_threads)

const tuned::VectorKernels& kernels() { return tuned::best_vector_kernels(); }

// The weights take turns over 256 MiB, so that they come from memory, as a model's do.
void gemm(benchmark::State& state, int64_t rows, int64_t depth, int64_t columns) {
  constexpr int64_t kAllWeights = 64 << 20;
  static const Floats weights(kAllWeights);
  cpu::ThreadPool pool(threads_of(state));
  const int64_t size = tuned::packed_floats(depth, columns);
  const Floats a(rows * depth), c(rows * columns);
  int64_t turn = 0;
  for (auto _ : state) {
    const float* b = weights.data() + turn++ % (kAllWeights / size) * size;
    tuned::gemm(kernels(), pool, a.data(), rows, {b, depth, columns}, {}, c.data());
  }
  if (rows == 1) return count_work(state, pool, Limit::kRead, size * sizeof(float));
  count_work(state, pool, Limit::kMultiplyAdd, 2 * rows * depth * columns);
}
PIROGUE_BENCHMARK(gemm, 1x768x3072, 1, 768, 3072);
PIROGUE_BENCHMARK(gemm, 16x768x3072, 16, 768, 3072);
PIROGUE_BENCHMARK(gemm, 128x768x3072, 128, 768, 3072);
PIROGUE_BENCHMARK(gemm, 128x3072x768, 128, 3072, 768);
PIROGUE_BENCHMARK(gemm, 1024x1024x1024, 1024, 1024, 1024);

tuned::ConvolutionShape square(int64_t size, int64_t inputs, int64_t outputs, int64_t taps, int64_t stride) {
  const tuned::WindowAxis axis{size, (size - 1) / stride + 1, taps, stride, 1, taps / 2};
  return {1, axis, axis, inputs, outputs};
}

struct ConvolutionData {
  explicit ConvolutionData(const tuned::ConvolutionShape& shape)
      : pixels(shape.down.output * shape.across.output),
        taps(shape.down.taps * shape.across.taps),
        input(shape.down.input * shape.across.input * shape.input_channels),
        output(pixels * shape.output_channels),
        bias(shape.output_channels),
        epilogue{.bias = bias.data(), .activation = {tuned::Activation::Kind::kClamp, 0, 6}} {}

  int64_t pixels;
  int64_t taps;
  Floats input;
  Floats output;
  Floats bias;
  tuned::Epilogue epilogue;
};

void convolution(benchmark::State& state, const tuned::ConvolutionShape& shape) {
  cpu::ThreadPool pool(threads_of(state));
  const ConvolutionData data(shape);
  const tuned::Convolution direct(kernels(), shape);
  const Floats filters(tuned::packed_floats(data.taps * shape.input_channels, shape.output_channels));
  const Floats scratch(pool.size() * direct.scratch_floats_per_thread());
  for (auto _ : state) {
    direct.run(pool, data.input.data(), filters.data(), data.epilogue, data.output.data(), scratch.data());
  }
  count_work(state, pool, Limit::kMultiplyAdd,
             2 * data.pixels * data.taps * shape.input_channels * shape.output_channels);
}
PIROGUE_BENCHMARK(convolution, 7x7_stride2_224px_3to64, square(224, 3, 64, 7, 2));
PIROGUE_BENCHMARK(convolution, 3x3_56px_64to64, square(56, 64, 64, 3, 1));
PIROGUE_BENCHMARK(convolution, 3x3_7px_512to512, square(7, 512, 512, 3, 1));
PIROGUE_BENCHMARK(convolution, 1x1_56px_24to144, square(56, 24, 144, 1, 1));
PIROGUE_BENCHMARK(convolution, 1x1_14px_1024to256, square(14, 1024, 256, 1, 1));

// Counts the direct method's flops, so the figure can pass the machine's limit.
void winograd(benchmark::State& state, const tuned::ConvolutionShape& shape) {
  cpu::ThreadPool pool(threads_of(state));
  const ConvolutionData data(shape);
  const tuned::WinogradConvolution fast(kernels(), shape, pool.size());
  const Floats filters(tuned::WinogradConvolution::kPlanes *
                       tuned::packed_floats(shape.input_channels, shape.output_channels));
  const Floats scratch(pool.size() * fast.scratch_floats_per_thread());
  for (auto _ : state) {
    fast.run(pool, data.input.data(), filters.data(), data.epilogue, data.output.data(), scratch.data());
  }
  count_work(state, pool, Limit::kMultiplyAdd,
             2 * data.pixels * data.taps * shape.input_channels * shape.output_channels);
}
PIROGUE_BENCHMARK(winograd, 3x3_112px_16to16, square(112, 16, 16, 3, 1));
PIROGUE_BENCHMARK(winograd, 3x3_56px_64to64, square(56, 64, 64, 3, 1));
PIROGUE_BENCHMARK(winograd, 3x3_14px_256to256, square(14, 256, 256, 3, 1));

void depthwise(benchmark::State& state, const tuned::ConvolutionShape& shape) {
  cpu::ThreadPool pool(threads_of(state));
  const ConvolutionData data(shape);
  const Floats filters(data.taps * shape.input_channels);
  for (auto _ : state) {
    tuned::depthwise_convolution(kernels(), pool, shape, data.input.data(), filters.data(), data.epilogue,
                                 data.output.data());
  }
  count_work(state, pool, Limit::kMultiplyAdd, 2 * data.pixels * data.taps * shape.input_channels);
}
PIROGUE_BENCHMARK(depthwise, 3x3_56px_144, square(56, 144, 144, 3, 1));
PIROGUE_BENCHMARK(depthwise, 3x3_stride2_112px_32, square(112, 32, 32, 3, 2));
PIROGUE_BENCHMARK(depthwise, 5x5_14px_240, square(14, 240, 240, 5, 1));

void attention(benchmark::State& state, int64_t queries, int64_t keys) {
  cpu::ThreadPool pool(threads_of(state));
  const tuned::Attention heads{1, queries, keys, 12, 12, 64, 0.125F, true};
  const Floats q(queries * 768), k(keys * 768), v(keys * 768), out(queries * 768);
  const Floats scratch(heads.scratch_floats(pool.size()));
  for (auto _ : state)
    heads.run(kernels(), pool, q.data(), k.data(), v.data(), {&keys, 1}, out.data(), scratch.data());
  count_work(state, pool, Limit::kMultiplyAdd, 4 * 768 * (queries * keys - queries * (queries - 1) / 2));
}
PIROGUE_BENCHMARK(attention, causal_128_tokens, 128, 128);
PIROGUE_BENCHMARK(attention, one_token_after_511, 1, 512);

// `pass(pool, x, y)` reads and writes a [128, 768] matrix.
template <class Pass>
void streaming(benchmark::State& state, const Pass& pass) {
  cpu::ThreadPool pool(threads_of(state));
  const Floats x(128 * 768), y(128 * 768);
  for (auto _ : state) pass(pool, x.data(), y.data());
  count_work(state, pool, Limit::kCopy, sizeof(float) * 2 * 128 * 768);
}
PIROGUE_BENCHMARK(streaming, softmax, [](cpu::ThreadPool& pool, const float* x, float* y) {
  pool.run(128, [&](int64_t row, int) { kernels().softmax(x + 768 * row, 1, 768, y + 768 * row); });
});
PIROGUE_BENCHMARK(streaming, layer_norm, [](cpu::ThreadPool& pool, const float* x, float* y) {
  float means[128], variances[128];
  tuned::layer_norm(kernels(), pool, x, 128, 768, x, x, 1e-5F, y, means, variances);
});
PIROGUE_BENCHMARK(streaming, gelu_tanh, [](cpu::ThreadPool& pool, const float* x, float* y) {
  tuned::activate(kernels(), pool, x, 128, 768, {.activation = {tuned::Activation::Kind::kGeluTanh}}, y);
});
PIROGUE_BENCHMARK(streaming, transpose, [](cpu::ThreadPool& pool, const float* x, float* y) {
  tuned::transpose(kernels(), pool, x, 1, 128, 768, y);
});

}  // namespace
}  // namespace pirogue::bench
