// Runs a chain of elementwise ops from registers. All threads take the same way through it, and each takes
// enough elements for the choosing to cost less than their memory does.

#include "kernels/cuda/walk.cuh"

namespace pirogue::cuda {
namespace {

template <class T>
__device__ __forceinline__ T apply_any(ScalarOp op, T x, T y, T a, T b) {
#define PIROGUE_UNARY(name, formula) \
  case ScalarOp::name:               \
    return scalar::name##_op::apply(x, a, b);
#define PIROGUE_BINARY(name, formula) \
  case ScalarOp::name:                \
    return scalar::name##_op::apply(x, y);
  // clang-format off
  if constexpr (std::is_floating_point_v<T>) {
    switch (op) { PIROGUE_FLOAT_UNARY_OPS(PIROGUE_UNARY) PIROGUE_FLOAT_BINARY_OPS(PIROGUE_BINARY) default: break; }
  }
  if constexpr (std::is_integral_v<T>) {
    switch (op) { PIROGUE_UNARY(bitwise_not, ) PIROGUE_BITWISE_OPS(PIROGUE_BINARY) default: break; }
  }
  if constexpr (std::is_arithmetic_v<T>) {
    switch (op) { PIROGUE_REAL_UNARY_OPS(PIROGUE_UNARY) PIROGUE_REAL_BINARY_OPS(PIROGUE_BINARY) default: break; }
  }
  switch (op) { PIROGUE_SCALE_OPS(PIROGUE_UNARY) PIROGUE_NUMBER_BINARY_OPS(PIROGUE_BINARY) default: return x; }
  // clang-format on
#undef PIROGUE_UNARY
#undef PIROGUE_BINARY
}

// Registers cannot be indexed, so the elements take turns in the first. The code of each op is then there
// once.
template <class T, int kCount>
__device__ __forceinline__ void apply_in_turn(ScalarOp op, T (&x)[kCount], T (&y)[kCount], T a, T b) {
#pragma unroll 1
  for (int turn = 0; turn < kCount; ++turn) {
    const T result = apply_any(op, x[0], y[0], a, b);
#pragma unroll
    for (int i = 0; i + 1 < kCount; ++i) {
      x[i] = x[i + 1];
      y[i] = y[i + 1];
    }
    x[kCount - 1] = result;
  }
}

template <class Op, class T, int kCount>
__device__ __forceinline__ bool apply_unary(T (&x)[kCount], T a, T b) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) x[i] = Op::apply(x[i], a, b);
  return true;
}

template <class Op, class T, int kCount>
__device__ __forceinline__ bool apply_binary(T (&x)[kCount], const T (&y)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) x[i] = Op::apply(x[i], y[i]);
  return true;
}

// The ops that networks spend their time in, unrolled. Says whether `op` is one.
template <int kCount>
__device__ __forceinline__ bool apply_common(ScalarOp op, float (&x)[kCount], const float (&y)[kCount],
                                             float a, float b) {
  // clang-format off
#define PIROGUE_UNARY(name) case ScalarOp::name: return apply_unary<scalar::name##_op>(x, a, b);
#define PIROGUE_BINARY(name) case ScalarOp::name: return apply_binary<scalar::name##_op>(x, y);
  switch (op) {
    PIROGUE_BINARY(add) PIROGUE_BINARY(subtract) PIROGUE_BINARY(multiply) PIROGUE_BINARY(divide)
    PIROGUE_BINARY(maximum) PIROGUE_BINARY(minimum) PIROGUE_BINARY(prelu)
    PIROGUE_UNARY(scale) PIROGUE_UNARY(square) PIROGUE_UNARY(abs) PIROGUE_UNARY(clip) PIROGUE_UNARY(relu)
    PIROGUE_UNARY(relu6) PIROGUE_UNARY(leaky_relu) PIROGUE_UNARY(hardsigmoid) PIROGUE_UNARY(hardswish)
    PIROGUE_UNARY(exp) PIROGUE_UNARY(sigmoid) PIROGUE_UNARY(tanh)
    case ScalarOp::swish: PIROGUE_UNARY(silu)
    case ScalarOp::gelu: return a != 0 ? apply_unary<scalar::gelu_op>(x, 1.0F, b) : apply_unary<scalar::gelu_op>(x, 0.0F, b);
    default: return false;
  }
    // clang-format on
#undef PIROGUE_UNARY
#undef PIROGUE_BINARY
}

// A thread's part of the values that a chain holds. They stay as they are in memory, so a 16-bit result that
// is held is rounded, as it would be without the chain.
template <class T, int kWidth, int kCount, int kSlots>
struct Slots {
  using Word = Bits<sizeof(T) * kWidth>;
  using Values = Wide<T>[kCount * kWidth];

  Word words[kSlots][kCount] = {};

  __device__ __forceinline__ static Word word_of(const Values& values, int item) {
    Packet<T, kWidth> packet;
#pragma unroll
    for (int j = 0; j < kWidth; ++j) packet[j] = narrow<T>(values[item * kWidth + j]);
    return bits_of(packet);
  }

  __device__ __forceinline__ void read(int slot, Values& values) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      Word word = words[0][i];
#pragma unroll
      for (int other = 1; other < kSlots; ++other) word = choose(slot == other, words[other][i], word);
      const Packet<T, kWidth> packet = packet_of<T, kWidth>(word);
#pragma unroll
      for (int j = 0; j < kWidth; ++j) values[i * kWidth + j] = widen(packet[j]);
    }
  }

  __device__ __forceinline__ void write(int slot, const Values& values) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Word word = word_of(values, i);
#pragma unroll
      for (int other = 1; other < kSlots; ++other)
        words[other][i] = choose(slot == other, word, words[other][i]);
    }
  }

 private:
  // By value: a choice between addresses would put the slots in memory.
  __device__ __forceinline__ static Word choose(bool first, Word x, Word y) { return first ? x : y; }
};

// Leaves the last step's result in `x`.
template <class T, int kWidth, int kCount, int kSlots>
__device__ __forceinline__ void take_steps(const Steps<Wide<T>>& chain,
                                           Slots<T, kWidth, kCount, kSlots>& slots,
                                           Wide<T> (&x)[kCount * kWidth], const FaultSink& fault) {
#pragma unroll 1
  for (int index = 0; index < chain.count; ++index) {
    const typename Steps<Wide<T>>::Step& step = chain.steps[index];
    Wide<T> y[kCount * kWidth];
#pragma unroll
    for (int i = 0; i < kCount * kWidth; ++i) y[i] = x[i];
    if (step.y >= 0) slots.read(step.y, y);
    if (step.x >= 0) slots.read(step.x, x);
    if constexpr (std::is_integral_v<T>) {
      const bool divides =
          step.op == ScalarOp::divide || step.op == ScalarOp::floor_divide || step.op == ScalarOp::remainder;
      bool has_zero = false;
#pragma unroll
      for (int i = 0; i < kCount * kWidth; ++i) has_zero |= y[i] == 0;
      if (divides && has_zero) report(fault, 0);
    }
    bool done = false;
    if constexpr (std::is_same_v<Wide<T>, float>) done = apply_common(step.op, x, y, step.a, step.b);
    if (!done) apply_in_turn(step.op, x, y, step.a, step.b);
    if (step.held_in >= 0) slots.write(step.held_in, x);
  }
}

template <class T, int kWidth, int kCount, int kOperands>
__device__ __forceinline__ void store_results(const Walk& walk, const WalkItems<kCount, kOperands>& items,
                                              const Wide<T> (&x)[kCount * kWidth]) {
  using Held = Slots<T, kWidth, kCount, 1>;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (i < items.count) static_cast<typename Held::Word*>(walk.result)[items.item(i)] = Held::word_of(x, i);
  }
}

template <class T, int kWidth, int kCount, int kSlots>
__global__ void __launch_bounds__(WalkItems<kCount, kSlots>::kThreads)
    run_chain(const __grid_constant__ Walk walk, const __grid_constant__ Steps<Wide<T>> chain,
              const FaultSink fault) {
  const WalkItems<kCount, kSlots> items(walk);
  await_earlier_kernels();
  if (items.count == 0 || must_stop(fault)) return;
  Slots<T, kWidth, kCount, kSlots> slots;
#pragma unroll
  for (int i = 0; i < kSlots; ++i) {
    if (i < walk.operand_count) items.template load_whole<T, kWidth>(walk, i, slots.words[i]);
  }
#pragma unroll
  for (int i = 0; i < kSlots; ++i) {
    if (i < walk.operand_count) items.template load_repeated<T, kWidth>(walk, i, slots.words[i]);
  }
  Wide<T> x[kCount * kWidth] = {};
  take_steps(chain, slots, x, fault);
  store_results<T, kWidth>(walk, items, x);
}

template <class T, int kWidth>
__device__ __forceinline__ Bits<4 * kWidth> widened_bits(const Bits<2 * kWidth>& bits) {
  const Packet<T, kWidth> halves = packet_of<T, kWidth>(bits);
  Packet<float, kWidth> floats;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) floats[i] = widen(halves[i]);
  return bits_of(floats);
}

template <int kWidth, int kCount, int kSlots = Walk::kMostOperands>
__global__ void __launch_bounds__(WalkItems<kCount, kSlots>::kThreads)
    run_mixed_chain(const __grid_constant__ Walk walk, const __grid_constant__ Steps<float> chain,
                    const Storages storages, const FaultSink fault) {
  const WalkItems<kCount, kSlots> items(walk);
  await_earlier_kernels();
  if (items.count == 0 || must_stop(fault)) return;
  Slots<float, kWidth, kCount, kSlots> slots;
  Bits<2 * kWidth> halves[kSlots][kCount] = {};
#pragma unroll
  for (int i = 0; i < kSlots; ++i) {
    if (i >= walk.operand_count) continue;
    if (storages.operands[i] == Storages::kF32) {
      items.template load_whole<float, kWidth>(walk, i, slots.words[i]);
    } else {
      items.template load_whole<uint16_t, kWidth>(walk, i, halves[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < kSlots; ++i) {
    if (i >= walk.operand_count) continue;
    if (storages.operands[i] == Storages::kF32) {
      items.template load_repeated<float, kWidth>(walk, i, slots.words[i]);
      continue;
    }
    items.template load_repeated<uint16_t, kWidth>(walk, i, halves[i]);
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      slots.words[i][j] = storages.operands[i] == Storages::kF16 ? widened_bits<F16, kWidth>(halves[i][j])
                                                                 : widened_bits<BF16, kWidth>(halves[i][j]);
    }
  }
  float x[kCount * kWidth] = {};
  take_steps(chain, slots, x, fault);
  if (storages.result == Storages::kF32) store_results<float, kWidth>(walk, items, x);
  if (storages.result == Storages::kF16) store_results<F16, kWidth>(walk, items, x);
  if (storages.result == Storages::kBF16) store_results<BF16, kWidth>(walk, items, x);
}

template <class T, int kWidth, int kCount, int kSlots>
void launch_as(const Walk& walk, const Steps<Wide<T>>& steps, FaultSink fault, cudaStream_t stream) {
  launch_early(run_chain<T, kWidth, kCount, kSlots>, WalkItems<kCount, kSlots>::grid_for(walk), stream, walk,
               steps, fault);
}

}  // namespace

template <class T>
void launch_chain(const Walk& walk, const Steps<Wide<T>>& steps, FaultSink fault, cudaStream_t stream) {
  if constexpr (kChainPacks<T>) {
    // Fewer slots leave registers for more threads.
    if (walk.packed && steps.slots <= 2)
      return launch_as<T, kPacketSize<T>, 2, 2>(walk, steps, fault, stream);
    if (walk.packed)
      return launch_as<T, kPacketSize<T>, 8 / kPacketSize<T>, Walk::kMostOperands>(walk, steps, fault,
                                                                                   stream);
  }
  launch_as<T, 1, kChainPacks<T> ? 4 : 2, Walk::kMostOperands>(walk, steps, fault, stream);
}

void launch_mixed_chain(const Walk& walk, const Steps<float>& steps, const Storages& storages,
                        FaultSink fault, cudaStream_t stream) {
  launch_early(walk.packed ? run_mixed_chain<4, 2> : run_mixed_chain<1, 2>,
               WalkItems<2, Walk::kMostOperands>::grid_for(walk), stream, walk, steps, storages, fault);
}

#define PIROGUE_INSTANTIATE(T) template decltype(launch_chain<T>) launch_chain<T>;
PIROGUE_FOR_FLOATS(PIROGUE_INSTANTIATE)
PIROGUE_INSTANTIATE(int64_t)
PIROGUE_INSTANTIATE(C128)
#undef PIROGUE_INSTANTIATE

}  // namespace pirogue::cuda
