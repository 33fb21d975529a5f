#include "kernels/cpu/tuned/group_norm.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/tuned/gemm.h"

namespace pirogue::cpu::tuned {
namespace {

// Their count, their mean, and the sum of their squared distances from it.
struct Spread {
  // By the formula of Chan, Golub and LeVeque.
  void add(const Spread& more) {
    if (more.count == 0) return;
    const double gap = more.mean - mean, share = more.count / (count + more.count);
    squares += more.squares + gap * gap * count * share;
    mean += gap * share;
    count += more.count;
  }

  double count = 0;
  double mean = 0;
  double squares = 0;
};

constexpr int64_t kNormedRows = 32;  // at a time, in the first cache

int64_t part_bytes(int64_t channels) {
  return round_up(channels * (sizeof(Spread) + (kNormedRows + 3) * sizeof(float)), 64);
}

// Each block is centred on the rough mean of the one before, so that no digits are lost to a large one.
void measure_channels(const float* x, Range pixels, int64_t channels, Spread* spreads) {
  const VectorKernels& kernels = best_vector_kernels();
  std::fill_n(spreads, channels, Spread{});
  float *rough = reinterpret_cast<float*>(spreads + channels), *rest = rough + channels,
        *squares = rest + channels, *centred = squares + channels;
  for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += kNormedRows) {
    const int64_t rows = std::min(kNormedRows, pixels.end - pixel);
    const auto average = [&](const float* block, float* means) {
      kernels.window_sum({block, 1, rows, 0, channels, channels}, 1 / static_cast<float>(rows), means);
    };
    if (pixel == pixels.begin) average(x + pixel * channels, rough);
    kernels.binary(BinaryOp::kSubtract, {x + pixel * channels, channels}, {rough}, rows, channels, centred);
    average(centred, rest);
    std::fill_n(squares, channels, 0.F);
    kernels.add_column_products({centred, channels}, {centred, channels}, rows, channels, squares);
    const auto count = static_cast<double>(rows);
    for (int64_t c = 0; c < channels; ++c)
      spreads[c].add(
          {count, double{rough[c]} + rest[c], std::max(squares[c] - count * rest[c] * rest[c], 0.0)});
    kernels.binary(BinaryOp::kAdd, {rough}, {rest}, 1, channels, rough);
  }
}

}  // namespace

int64_t GroupNorm::scratch_bytes(int threads) const { return threads * part_bytes(channels); }

void GroupNorm::run(ThreadPool& pool, const float* x, const float* scale, const float* bias, float* y,
                    void* scratch) const {
  const VectorKernels& kernels = best_vector_kernels();
  const int64_t parts = std::clamp<int64_t>(pixels * channels / 16384, 1, pool.size()),
                members = channels / groups;
  const auto spreads_of = [&](int64_t part) {
    return reinterpret_cast<Spread*>(static_cast<std::byte*>(scratch) + part * part_bytes(channels));
  };
  float *means = reinterpret_cast<float*>(spreads_of(0) + channels), *factors = means + channels,
        *shifts = factors + channels;
  for (int64_t image = 0; image < batch; ++image, x += pixels * channels, y += pixels * channels) {
    pool.run(parts, [&](int64_t part, int) {
      measure_channels(x, part_of(pixels, kNormedRows, parts, part), channels, spreads_of(part));
    });
    for (int64_t first = 0; first < channels; first += members) {
      Spread group;
      for (int64_t i = 0; i < parts * members; ++i) group.add(spreads_of(i / members)[first + i % members]);
      for (int64_t c = first; c < first + members; ++c) {
        const double factor =
            (scale != nullptr ? scale[c] : 1) / std::sqrt(group.squares / group.count + epsilon);
        means[c] = static_cast<float>(group.mean);
        factors[c] = static_cast<float>(factor);
        shifts[c] = static_cast<float>((bias != nullptr ? bias[c] : 0) - (group.mean - means[c]) * factor);
      }
    }
    pool.run(parts, [&](int64_t part, int) {
      const Range own = part_of(pixels, kNormedRows, parts, part);
      // From the end, which the first pass has left in cache.
      for (int64_t pixel = round_up(own.end, kNormedRows) - kNormedRows; pixel >= own.begin;
           pixel -= kNormedRows) {
        const int64_t rows = std::min(kNormedRows, own.end - pixel);
        float* block = y + pixel * channels;
        kernels.binary(BinaryOp::kSubtract, {x + pixel * channels, channels}, {means}, rows, channels, block);
        kernels.activate(block, block, rows, channels, channels, {.scale = factors, .shift = shifts});
      }
    });
  }
}

}  // namespace pirogue::cpu::tuned
