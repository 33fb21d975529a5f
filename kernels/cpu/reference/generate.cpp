#include <cmath>
#include <numbers>

#include "kernels/cpu/box_copy.h"
#include "kernels/cpu/reference/support.h"
#include "kernels/scalar_math.h"

namespace pirogue::cpu {
namespace {

std::optional<Kernel> bind_arange(const Signature& op, int /*threads*/) {
  const DType dtype = op.result().dtype;
  return for_element_type<double, int64_t>(dtype, [&]<class T>(T) {
    const T start = scalar_of(op.attrs.at("start"), dtype).values<T>()[0];
    const T step = scalar_of(op.attrs.at("step"), dtype).values<T>()[0];
    return Kernel{[start, step, skip = op.attrs.integer("skip"),
                   count = op.result().size()](const KernelArgs& args) {
      for (int64_t i = 0; i < count; ++i) {
        args.out<T>()[i] = scalar::add(start, scalar::multiply(static_cast<T>(scalar::add(skip, i)), step));
      }
    }};
  });
}

Kernel bind_full_with_tensor(const Signature& op, int /*threads*/) {
  return {[from = op.operand(0).dtype, to = op.result().dtype,
           count = op.result().size()](const KernelArgs& args) {
    Complex element;  // the largest type
    convert_elements(args.operands[0], from, &element, to, 1);
    fill_elements(args.results[0], &element, byte_size(to), count);
  }};
}

// The finaliser of SplitMix64.
uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Draw number `index` of a seed's stream, in [0, 1).
double draw(uint64_t seed, uint64_t index) {
  return static_cast<double>(scramble(scramble(seed) + (index + 1) * 0x9e3779b97f4a7c15) >> 11) * 0x1p-53;
}

// By the Box-Muller transform.
double draw_normal(uint64_t seed, uint64_t index) {
  return std::sqrt(-2 * std::log(1 - draw(seed, 2 * index))) *
         std::cos(2 * std::numbers::pi * draw(seed, 2 * index + 1));
}

std::optional<Kernel> bind_random(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::F64) return std::nullopt;
  const bool normal = op.def->name == "gaussian";
  const double base = op.attrs.number(normal ? "mean" : "min");
  const double spread = normal ? op.attrs.number("std") : op.attrs.number("max") - base;
  const Shape& shape = op.result().shape;
  const Ints& given = op.attrs.ints("global_strides");
  const auto stated = static_cast<uint64_t>(op.attrs.integer("seed"));
  const uint64_t seed = stated != 0 ? stated : scramble(op.attrs.integer("stream"));
  return Kernel{[=, strides = given.empty() ? strides_of(shape) : given,
                 skip = static_cast<uint64_t>(op.attrs.integer("skip"))](const KernelArgs& args) {
    args.pool.run_ranges(element_count(shape), grain_of(16), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const uint64_t index = skip + strided_offset(i, shape, strides);
        args.out<double>()[i] = base + spread * (normal ? draw_normal(seed, index) : draw(seed, index));
      }
    });
  }};
}

}  // namespace

void add_generate_kernels(KernelLibrary& library) {
  library.add("arange", bind_arange);
  library.add("full_with_tensor", bind_full_with_tensor);
  library.add("uniform", bind_random);
  library.add("gaussian", bind_random);
}

}  // namespace pirogue::cpu
