#pragma once

// The launches of elementwise kernels. Every op that gives its operands' type runs as a chain, of one step or
// more, so a few kernels serve them all.

#include <cuda_runtime_api.h>

#include "kernels/common/scalar_math.h"
#include "kernels/cuda/divider.h"
#include "kernels/cuda/runtime/fault.h"

// clang-format off
#define PIROGUE_ALL_SCALAR_OPS(OP)                                                                   \
  PIROGUE_FLOAT_UNARY_OPS(OP) PIROGUE_REAL_UNARY_OPS(OP) PIROGUE_SCALE_OPS(OP) OP(bitwise_not, )     \
  PIROGUE_NUMBER_BINARY_OPS(OP) PIROGUE_REAL_BINARY_OPS(OP) PIROGUE_FLOAT_BINARY_OPS(OP)             \
  PIROGUE_BITWISE_OPS(OP) PIROGUE_UNARY_TESTS(OP) OP(logical_not, ) PIROGUE_ORDER_TESTS(OP)          \
  PIROGUE_BINARY_TESTS(OP)
// clang-format on

namespace pirogue::cuda {

enum class ScalarOp : uint8_t {
#define PIROGUE_ENUMERATE(name, formula) name,
  PIROGUE_ALL_SCALAR_OPS(PIROGUE_ENUMERATE)
#undef PIROGUE_ENUMERATE
};

// A dense result as a row of items, and where the operands' elements for each lie. An item is one element or,
// if `packed`, 16 bytes of the widest operand.
struct Walk {
  static constexpr int kMostOperands = 6;
  static constexpr int kMostDims = 12;

  struct Dim {
    Divider size;
    int64_t strides[kMostOperands];  // in elements
  };

  const void* operands[kMostOperands];
  void* result;
  int64_t items;
  int operand_count;
  int rank;  // at least 1
  bool packed;
  Dim dims[kMostDims];  // innermost first
};

// A chain's operands are loaded into its first slots. Each step's result replaces that of the step before.
template <class T>
struct Steps {
  static constexpr int kMost = 16;
  static constexpr int8_t kPrevious = -1;  // in place of a slot
  static constexpr int8_t kNone = -2;
  static constexpr const char* kFault = "an integer is divided by zero";

  struct Step {
    ScalarOp op;
    int8_t x;
    int8_t y;
    int8_t held_in;  // the slot that keeps its result for later steps
    T a;
    T b;
  };

  int count;
  int slots;
  Step steps[kMost];
};

// Whether launch_chain takes packed walks. The other types are wide enough as they are.
template <class T>
inline constexpr bool kChainPacks = sizeof(T) <= 4;

template <class T>
void launch_chain(const Walk& walk, const Steps<Wide<T>>& steps, FaultSink fault, cudaStream_t stream);

// How each tensor of a chain in f32 is stored, where they differ.
struct Storages {
  enum Kind : uint8_t { kF32, kF16, kBF16 };

  Kind operands[Walk::kMostOperands];
  Kind result;
};

// Its packed items have four elements.
void launch_mixed_chain(const Walk& walk, const Steps<float>& steps, const Storages& storages,
                        FaultSink fault, cudaStream_t stream);

// An op that gives bool.
template <class T>
void launch_test(const Walk& walk, ScalarOp op, cudaStream_t stream);

void launch_where(const Walk& walk, int64_t element_bytes, cudaStream_t stream);

}  // namespace pirogue::cuda
