#include "kernels/common/elementwise.h"
#include "kernels/common/scalar_math.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

// `parameters` holds the op's first two attributes, in x's type.
using UnaryLoop = void (*)(const void* x, void* result, int64_t count, const void* parameters);

template <class Op, class T>
void unary_loop(const void* operand, void* result, int64_t count, const void* parameters) {
  const auto* x = static_cast<const T*>(operand);
  auto* out = static_cast<decltype(Op::apply(T{}, T{}, T{}))*>(result);
  const T a = static_cast<const T*>(parameters)[0];
  const T b = static_cast<const T*>(parameters)[1];
  for (int64_t i = 0; i < count; ++i) out[i] = Op::apply(x[i], a, b);
}

struct TypedLoop {
  DType operand;
  DType result;
  UnaryLoop loop;
};

Binder binder_of(std::initializer_list<TypedLoop> loops) {
  return [loops = std::vector(loops)](const Signature& op, int /*threads*/) -> std::optional<Kernel> {
    for (const TypedLoop& typed : loops) {
      if (typed.operand != op.operand(0).dtype || typed.result != op.result().dtype) continue;
      return Kernel{[loop = typed.loop, parameters = scalar_parameters(op, typed.operand),
                     count = op.result().size(), from = byte_size(typed.operand),
                     to = byte_size(typed.result)](const KernelArgs& args) {
        args.pool.run_ranges(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
          loop(args.in<std::byte>(0) + begin * from, args.out<std::byte>() + begin * to, end - begin,
               parameters.data());
        });
      }};
    }
    return std::nullopt;
  };
}

template <class Op, class... Ts>
Binder unary_binder() {
  return binder_of(
      {{DTypeOf<Ts>::value, DTypeOf<decltype(Op::apply(Ts{}, Ts{}, Ts{}))>::value, unary_loop<Op, Ts>}...});
}

std::optional<Kernel> bind_scale(const Signature& op, int threads) {
  return (op.attrs.flag("bias_after_scale")
              ? unary_binder<scalar::scale_op, float, double, int64_t, Complex>()
              : unary_binder<scalar::bias_then_scale_op, float, double, int64_t, Complex>())(op, threads);
}

Kernel bind_cast(const Signature& op, int /*threads*/) {
  return {[from = op.operand(0).dtype, to = op.result().dtype,
           count = op.result().size()](const KernelArgs& args) {
    args.pool.run_ranges(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
      convert_elements(args.in<std::byte>(0) + begin * byte_size(from), from,
                       args.out<std::byte>() + begin * byte_size(to), to, end - begin);
    });
  }};
}

Kernel bind_same_bytes(const Signature& op, int /*threads*/) {
  return {[bytes = op.result().byte_size()](const KernelArgs& args) { copy_first_operand(args, bytes); }};
}

}  // namespace

void add_unary_kernels(KernelLibrary& library) {
#define PIROGUE_ADD(name, ...) library.add(#name, unary_binder<scalar::name##_op, __VA_ARGS__>());
#define PIROGUE_ON_FLOATS(name, formula) PIROGUE_ADD(name, float, double)
#define PIROGUE_ON_REALS(name, formula) PIROGUE_ADD(name, float, double, int64_t)
#define PIROGUE_ON_ORDERED(name, formula) PIROGUE_ADD(name, double, int64_t, bool)
  PIROGUE_FLOAT_UNARY_OPS(PIROGUE_ON_FLOATS)
  PIROGUE_REAL_UNARY_OPS(PIROGUE_ON_REALS)
  PIROGUE_UNARY_TESTS(PIROGUE_ON_ORDERED)
  PIROGUE_ADD(logical_not, double, int64_t, bool, Complex)
  PIROGUE_ADD(bitwise_not, int64_t)
#undef PIROGUE_ADD
#undef PIROGUE_ON_FLOATS
#undef PIROGUE_ON_REALS
#undef PIROGUE_ON_ORDERED
  // A bool has only one bit to flip.
  library.add("bitwise_not", unary_binder<scalar::logical_not_op, bool>());
  library.add("scale", bind_scale);
  library.add("cast", bind_cast);
  library.add("as_real", bind_same_bytes);
  library.add("as_complex", bind_same_bytes);
}

}  // namespace pirogue::cpu
