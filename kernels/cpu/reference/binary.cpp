#include <cstring>

#include "kernels/common/elementwise.h"
#include "kernels/common/scalar_math.h"
#include "kernels/cpu/reference/broadcast.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

template <class Op>
constexpr bool kDivides =
    std::is_same_v<Op, scalar::divide_op> || std::is_same_v<Op, scalar::floor_divide_op> ||
    std::is_same_v<Op, scalar::remainder_op>;

template <class Op, class T>
void binary_row(const BroadcastRow& row) {
  const auto* x = static_cast<const T*>(row.operands[0]);
  const auto* y = static_cast<const T*>(row.operands[1]);
  auto* out = static_cast<decltype(Op::apply(T{}, T{}))*>(row.result);
  const int64_t count = row.count;
  const int64_t x_step = row.steps[0];
  const int64_t y_step = row.steps[1];
  if constexpr (kDivides<Op> && std::is_integral_v<T>) {
    for (int64_t i = 0; i < count; ++i) {
      if (y[i * y_step] == 0) fail("an integer is divided by zero");
    }
  }
  // The two common cases in f32 get loops that the compiler can vectorise.
  if constexpr (std::is_same_v<T, float>) {
    if (x_step == 1 && y_step == 1) {
      for (int64_t i = 0; i < count; ++i) out[i] = Op::apply(x[i], y[i]);
      return;
    }
    if (x_step == 1) {
      const T repeated = *y;
      for (int64_t i = 0; i < count; ++i) out[i] = Op::apply(x[i], repeated);
      return;
    }
  }
  for (int64_t i = 0; i < count; ++i) out[i] = Op::apply(x[i * x_step], y[i * y_step]);
}

struct TypedRow {
  DType operand;
  DType result;
  void (*row)(const BroadcastRow&);
};

void add_rows(KernelLibrary& library, const char* name, std::initializer_list<TypedRow> rows) {
  library.add(name,
              [rows = std::vector(rows)](const Signature& op, int /*threads*/) -> std::optional<Kernel> {
                for (const TypedRow& typed : rows) {
                  if (typed.operand != op.operand(0).dtype || typed.result != op.result().dtype) continue;
                  return broadcast_kernel(op, broadcast_operand_shapes(op), typed.row);
                }
                return std::nullopt;
              });
}

template <class Op, class... Ts>
void add_binary(KernelLibrary& library, const char* name) {
  add_rows(library, name,
           {{DTypeOf<Ts>::value, DTypeOf<decltype(Op::apply(Ts{}, Ts{}))>::value, binary_row<Op, Ts>}...});
}

template <size_t kBytes>
void where_row(const BroadcastRow& row) {
  const auto* condition = static_cast<const uint8_t*>(row.operands[0]);
  for (int64_t i = 0; i < row.count; ++i) {
    const int chosen = condition[i * row.steps[0]] != 0 ? 1 : 2;
    std::memmove(static_cast<std::byte*>(row.result) + i * kBytes,
                 static_cast<const std::byte*>(row.operands[chosen]) + i * row.steps[chosen] * kBytes,
                 kBytes);
  }
}

Kernel bind_where(const Signature& op, int /*threads*/) {
  const size_t bytes = byte_size(op.result().dtype);
  return broadcast_kernel(op, broadcast_operand_shapes(op),
                          bytes == 1   ? where_row<1>
                          : bytes == 2 ? where_row<2>
                          : bytes == 4 ? where_row<4>
                          : bytes == 8 ? where_row<8>
                                       : where_row<16>);
}

}  // namespace

void add_binary_kernels(KernelLibrary& library) {
#define PIROGUE_ADD(name, ...) add_binary<scalar::name##_op, __VA_ARGS__>(library, #name);
#define PIROGUE_ON_NUMBERS(name, formula) PIROGUE_ADD(name, float, double, int64_t, Complex)
#define PIROGUE_ON_REALS(name, formula) PIROGUE_ADD(name, float, double, int64_t)
#define PIROGUE_ON_FLOATS(name, formula) PIROGUE_ADD(name, float, double)
#define PIROGUE_ON_INTEGERS(name, formula) PIROGUE_ADD(name, int64_t)
#define PIROGUE_ON_ORDERED(name, formula) PIROGUE_ADD(name, float, double, int64_t, bool)
#define PIROGUE_ON_ALL(name, formula) PIROGUE_ADD(name, double, int64_t, bool, Complex)
  PIROGUE_NUMBER_BINARY_OPS(PIROGUE_ON_NUMBERS)
  PIROGUE_REAL_BINARY_OPS(PIROGUE_ON_REALS)
  PIROGUE_FLOAT_BINARY_OPS(PIROGUE_ON_FLOATS)
  PIROGUE_BITWISE_OPS(PIROGUE_ON_INTEGERS)
  PIROGUE_ORDER_TESTS(PIROGUE_ON_ORDERED)
  PIROGUE_BINARY_TESTS(PIROGUE_ON_ALL)
#undef PIROGUE_ADD
#undef PIROGUE_ON_NUMBERS
#undef PIROGUE_ON_REALS
#undef PIROGUE_ON_FLOATS
#undef PIROGUE_ON_INTEGERS
#undef PIROGUE_ON_ORDERED
#undef PIROGUE_ON_ALL
  library.add("where", bind_where);
}

}  // namespace pirogue::cpu
