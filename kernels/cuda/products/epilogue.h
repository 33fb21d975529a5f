#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace pirogue {

class Attrs;
struct Signature;

namespace cuda {

struct KernelArgs;

// What a fused op does to its sums: activation(sum + bias + residual) * scale + shift, or with `scale_first`
// the activation last. The operands have the result's type, and any may be null. The residual is not the
// result. The others have a number for each column, which is the result's last dim.
struct Epilogue {
  enum Activation : uint8_t {
    kNone,
    kClip,
    kLeakyRelu,
    kHardSigmoid,
    kHardSwish,
    kSigmoid,
    kSwish,
    kTanh,
    kGelu,
    kGeluTanh,
    kExp
  };

  const void* bias = nullptr;
  const void* residual = nullptr;
  const void* scale = nullptr;
  const void* shift = nullptr;
  Activation activation = kNone;  // f64 takes none
  float alpha = 0;
  float beta = 0;
  bool scale_first = false;

  bool is_empty() const {
    return bias == nullptr && residual == nullptr && scale == nullptr && activation == kNone;
  }
  // Whether the activation is applied to sum + bias + residual as they are.
  bool activates_first() const { return scale == nullptr || !scale_first; }
  bool is_relu() const;

  // With the operands of this call, if the op is a fused one.
  Epilogue with_operands(const KernelArgs& args) const;
};

// Stands for a tensor while a kernel is bound: it is aligned as most are, and is never read.
const void* stand_in_address();
// One with only the activation that a fused op's attributes name.
Epilogue activation_of(const Attrs& attrs);
// An empty one unless the op is a fused one. Its operands are stand-ins.
Epilogue epilogue_of(const Signature& op);

// Applies it, in place, to `count` sums. T is a float type.
template <class T>
void launch_epilogue(const Epilogue& epilogue, void* sums, int64_t count, int64_t columns,
                     cudaStream_t stream);

}  // namespace cuda
}  // namespace pirogue
