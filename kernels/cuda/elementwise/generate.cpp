// As on the CPU, values are made in the widest type and then rounded. Most are made once, at load.

#include "kernels/cuda/elementwise/generate.h"

#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

std::optional<Kernel> bind_arange(const Signature& op, Context& /*context*/) {
  return for_element_type<double, int64_t>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[values = Progression<T>(op), count = op.result().size()](const KernelArgs& args) {
      launch_arange(values, args.out<T>(), count, args.stream);
    }};
  });
}

Kernel bind_full_with_tensor(const Signature& op, Context& /*context*/) {
  const DType to = op.result().dtype;
  const BoxCopy repeat({op.result().size()}, {0, {0}}, {0, {1}}, byte_size(to));
  auto enqueue = [repeat, from = op.operand(0).dtype, to](const KernelArgs& args) {
    convert_elements(args.operands[0], from, args.workspace, to, 1, args.stream);
    repeat.enqueue(args.workspace, args.results[0], args.stream);
  };
  return {std::move(enqueue), byte_size(to)};
}

std::optional<Kernel> bind_random(const Signature& op, Context& /*context*/) {
  if (op.result().dtype != DType::F64) return std::nullopt;
  const StridedOffsets offsets(op.result().shape, RandomValues::strides_in_stream(op));
  return Kernel{[values = RandomValues(op), has_key = op.has(0), offsets,
                 count = op.result().size()](const KernelArgs& args) {
    launch_random(values, has_key ? args.in<int64_t>(0) : nullptr, offsets, args.out<double>(), count,
                  args.stream);
  }};
}

}  // namespace

void add_generate_kernels(KernelLibrary& library) {
  library.add("arange", bind_arange);
  library.add("full_with_tensor", bind_full_with_tensor);
  for (const char* name : {"uniform", "gaussian", "keyed_uniform", "keyed_gaussian"})
    library.add(name, bind_random);
}

}  // namespace pirogue::cuda
