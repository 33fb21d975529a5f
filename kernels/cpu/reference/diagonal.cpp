#include <cstring>

#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

Kernel bind_triangle(const Signature& op, int /*threads*/) {
  const Type& x = op.operand(0);
  const AxisView view(x.shape, -2);
  const bool lower = op.def->name == "tril";
  const int64_t edge = triangle_edge(op);
  return {[view, lower, edge, element = byte_size(x.dtype), bytes = x.byte_size()](const KernelArgs& args) {
    copy_first_operand(args, bytes);
    for (int64_t row = 0; row < view.outer * view.length; ++row) {
      const int64_t column = std::clamp<int64_t>(edge + row % view.length, 0, view.inner);
      const Range cleared = lower ? Range{column, view.inner} : Range{0, column};
      std::memset(args.out<std::byte>() + (row * view.inner + cleared.begin) * element, 0,
                  cleared.size() * element);
    }
  }};
}

}  // namespace

void add_diagonal_kernels(KernelLibrary& library) {
  library.add("tril", bind_triangle);
  library.add("triu", bind_triangle);
}

}  // namespace pirogue::cpu
