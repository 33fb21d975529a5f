#include "kernels/cpu/assembly.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {

void add_local_part_kernels(KernelLibrary& library) {
  library.add("local_part", [](const Signature& op, int /*threads*/) {
    const DType dtype = op.operand(0).dtype;
    const auto rank = static_cast<int>(op.attrs.integer("rank"));
    Assembly assembly(Move::from_attrs(op.attrs, dtype), dtype, rank);
    if (assembly.bytes_from_others(rank) > 0) fail("it needs data from other ranks");
    return Kernel{[assembly = std::move(assembly)](const KernelArgs& args) {
      assembly.run_local(args.operands[0], args.results[0], args.pool);
    }};
  });
}

}  // namespace pirogue::cpu
