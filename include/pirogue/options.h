#pragma once

#include <cstdint>

namespace pirogue {

enum class Device : uint8_t { Cpu, Cuda };

// The arithmetic that a program's f32 work is done in. Sums are always accumulated in f32.
enum class Precision : uint8_t { F32, TF32, F16, BF16 };

struct CompileOptions {
  // Of each session, over all its ranks; each rank gets at least one. 0 is one for each core.
  int threads = 0;
  // Runs the plain kernels that the tuned ones are tested against, and fuses nothing.
  bool reference_kernels = false;
  Device device = Device::Cpu;
  Precision precision = Precision::F32;
  // How long a rank waits for another before the run fails. 0 waits for ever.
  double timeout_seconds = 600;
  // A model keeps what it has compiled for the input shapes that it met last, up to about so many bytes
  // beside its weights. It keeps one at least.
  int64_t cache_bytes = int64_t{64} << 20;
};

}  // namespace pirogue
