#include <cstring>

#include "ir/host_tensor.h"
#include "kernels/cpu/box_copy.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

Kernel bind_full(const Signature& op, int /*threads*/) {
  const Tensor element = scalar_of(op.attrs.at("value"), op.result().dtype);
  return {[element, count = op.result().size()](const KernelArgs& args) {
    fill_elements(args.results[0], element.data(), element.byte_size(), count);
  }};
}

Kernel bind_full_int_array(const Signature& op, int /*threads*/) {
  const Tensor list = converted(Tensor::of(op.result().shape, op.attrs.ints("value")), op.result().dtype);
  return {[list](const KernelArgs& args) { std::memcpy(args.results[0], list.data(), list.byte_size()); }};
}

}  // namespace

void add_constant_kernels(KernelLibrary& library) {
  library.add("full", bind_full);
  library.add("full_int_array", bind_full_int_array);
}

}  // namespace pirogue::cpu
