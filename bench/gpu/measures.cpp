#include "bench/gpu/measures.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "ir/host_tensor.h"
#include "kernels/cpu/thread_pool.h"

namespace pirogue::bench {

void Bench::measure_model(const std::string& name, const std::function<Tensor()>& run) const {
  Tensor result;
  const double time = median_microseconds(small ? 1 : 21, [&] { result = run(); });
  write_npy(result, folder + "/" + name + ".npy");
  report({name, time});
}

double median_microseconds(int rounds, const std::function<void()>& work) {
  constexpr int kWarmUps = 3;  // libraries load and graphs are captured during these
  std::vector<double> times;
  for (int round = -kWarmUps; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    if (round >= 0) times.push_back(time.count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

Tensor uniform(uint32_t seed, const Shape& shape, float middle, float spread, DType dtype) {
  constexpr int64_t kGrain = 1 << 18;
  Tensor tensor = uninitialized_tensor(dtype, shape);
  void* const data = tensor.data();
  cpu::ThreadPool pool(tensor.size() > kGrain ? static_cast<int>(std::thread::hardware_concurrency()) : 1);
  pool.run_ranges(tensor.size(), kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      uint32_t bits = static_cast<uint32_t>(i) + seed * 0x3c6ef372U;
      for (int round = 0; round < 2; ++round) bits = (bits ^ (bits >> 16)) * 0x45d9f3bU;
      const float value = middle + (static_cast<float>(bits >> 8) / 0x1p23F - 1) * spread;
      if (dtype == DType::F32) static_cast<float*>(data)[i] = value;
      if (dtype == DType::BF16) static_cast<BFloat16*>(data)[i] = BFloat16(value);
    }
  });
  return tensor;
}

}  // namespace pirogue::bench
