#include "kernels/common/generate.h"

#include <cstring>

#include "kernels/cpu/box_copy.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

std::optional<Kernel> bind_arange(const Signature& op, int /*threads*/) {
  return for_element_type<double, int64_t>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[values = Progression<T>(op), count = op.result().size()](const KernelArgs& args) {
      for (int64_t i = 0; i < count; ++i) args.out<T>()[i] = values[i];
    }};
  });
}

Kernel bind_full_int_array(const Signature& op, int /*threads*/) {
  return {[list = int_array_of(op)](const KernelArgs& args) {
    std::memcpy(args.results[0], list.data(), list.byte_size());
  }};
}

Kernel bind_full_with_tensor(const Signature& op, int /*threads*/) {
  return {[from = op.operand(0).dtype, to = op.result().dtype,
           count = op.result().size()](const KernelArgs& args) {
    Complex element;  // the largest type
    convert_elements(args.operands[0], from, &element, to, 1);
    fill_elements(args.results[0], &element, byte_size(to), count);
  }};
}

std::optional<Kernel> bind_random(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::F64) return std::nullopt;
  return Kernel{[unkeyed = RandomValues(op), has_key = op.has(0), shape = op.result().shape,
                 strides = RandomValues::strides_in_stream(op)](const KernelArgs& args) {
    const RandomValues values = unkeyed.under(has_key ? args.in<int64_t>(0) : nullptr);
    args.pool.run_ranges(element_count(shape), grain_of(16), [&](int64_t begin, int64_t end) {
      const int64_t width = shape.empty() ? 1 : shape.back(), step = shape.empty() ? 0 : strides.back();
      for (int64_t i = begin; i < end;) {
        const int64_t row_end = std::min(end, i - i % width + width);
        for (int64_t offset = strided_offset(i, shape, strides); i < row_end;
             offset = scalar::add(offset, step))
          args.out<double>()[i++] = values[offset];
      }
    });
  }};
}

}  // namespace

void add_generate_kernels(KernelLibrary& library) {
  library.add("arange", bind_arange);
  library.add("full_int_array", bind_full_int_array);
  library.add("full_with_tensor", bind_full_with_tensor);
  for (const char* name : {"uniform", "gaussian", "keyed_uniform", "keyed_gaussian"})
    library.add(name, bind_random);
}

}  // namespace pirogue::cpu
