#pragma once

#include "kernels/common/scalar_math.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/products/epilogue.h"

namespace pirogue::cuda {

// Whether its operands can be read in whole packets.
inline bool has_aligned_operands(const Epilogue& epilogue) {
  return are_aligned(16, epilogue.bias, epilogue.residual, epilogue.scale, epilogue.shift);
}

template <class Op, int kCount>
__device__ __forceinline__ void apply_to_each(float (&values)[kCount], float a, float b) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = Op::apply(values[i], a, b);
}

template <int kCount>
__device__ __forceinline__ void activate(const Epilogue& epilogue, float (&values)[kCount]) {
  const float a = epilogue.alpha, b = epilogue.beta;
  switch (epilogue.activation) {
    case Epilogue::kNone:
      return;
    case Epilogue::kClip:
      return apply_to_each<scalar::clip_op>(values, a, b);
    case Epilogue::kLeakyRelu:
      return apply_to_each<scalar::leaky_relu_op>(values, a, b);
    case Epilogue::kHardSigmoid:
      return apply_to_each<scalar::hardsigmoid_op>(values, a, b);
    case Epilogue::kHardSwish:
      return apply_to_each<scalar::hardswish_op>(values, a, b);
    case Epilogue::kSigmoid:
      return apply_to_each<scalar::sigmoid_op>(values, a, b);
    case Epilogue::kSwish:
      return apply_to_each<scalar::swish_op>(values, a, b);
    case Epilogue::kTanh:
      return apply_to_each<scalar::tanh_op>(values, a, b);
    case Epilogue::kGelu:
      return apply_to_each<scalar::gelu_op>(values, 0, 0);
    case Epilogue::kGeluTanh:
      return apply_to_each<scalar::gelu_op>(values, 1, 0);
    case Epilogue::kExp:
      return apply_to_each<scalar::exp_op>(values, a, b);
  }
}

template <class T, int kCount>
__device__ __forceinline__ void add_terms(const void* terms, int64_t at, Wide<T> (&sums)[kCount]) {
  if (terms == nullptr) return;
  const Packet<T, kCount> packet = load_packet<kCount>(static_cast<const T*>(terms) + at);
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] = scalar::add(sums[i], widen(packet[i]));
}

template <class T, int kCount>
__device__ __forceinline__ void scale_and_shift(const Epilogue& epilogue, int64_t column,
                                                Wide<T> (&sums)[kCount]) {
  if (epilogue.scale == nullptr) return;
  const Packet<T, kCount> scale = load_packet<kCount>(static_cast<const T*>(epilogue.scale) + column);
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] = scalar::multiply(sums[i], widen(scale[i]));
  add_terms<T>(epilogue.shift, column, sums);
}

// For a thread that will finish one sum, so that it need not wait for them then.
template <class T>
__device__ __forceinline__ void prefetch_terms(const Epilogue& epilogue, int64_t at, int64_t column) {
  if (epilogue.bias != nullptr) prefetch(static_cast<const T*>(epilogue.bias) + column);
  if (epilogue.residual != nullptr) prefetch(static_cast<const T*>(epilogue.residual) + at);
}

// Finishes the sums of neighbouring columns, which belong at `at` in the result.
template <class T, int kCount>
__device__ __forceinline__ void finish(const Epilogue& epilogue, Wide<T> (&sums)[kCount], int64_t at,
                                       int64_t column) {
  add_terms<T>(epilogue.bias, column, sums);
  add_terms<T>(epilogue.residual, at, sums);
  if (epilogue.scale_first) scale_and_shift<T>(epilogue, column, sums);
  if constexpr (std::is_same_v<Wide<T>, float>) activate(epilogue, sums);
  if (!epilogue.scale_first) scale_and_shift<T>(epilogue, column, sums);
}

template <class T, int kCount>
__device__ __forceinline__ void store_finished(const Epilogue& epilogue, Wide<T> (&sums)[kCount], T* out,
                                               int64_t at, int64_t column) {
  finish<T>(epilogue, sums, at, column);
  Packet<T, kCount> packet;
#pragma unroll
  for (int i = 0; i < kCount; ++i) packet[i] = narrow<T>(sums[i]);
  store_packet(out + at, packet);
}

}  // namespace pirogue::cuda
