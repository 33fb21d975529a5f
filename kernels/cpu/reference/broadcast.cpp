#include "kernels/cpu/reference/broadcast.h"

#include "kernels/common/elementwise.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {

Kernel broadcast_kernel(const Signature& op, const std::vector<Shape>& shapes,
                        void (*row)(const BroadcastRow&)) {
  std::array<size_t, 3> bytes{};
  for (size_t i = 0; i < shapes.size(); ++i) bytes[i] = byte_size(op.operands[i]->dtype);
  return {[walk = walk_of(op.result().shape, shapes), bytes, row, count = op.result().size(),
           result_bytes = byte_size(op.result().dtype)](const KernelArgs& args) {
    args.pool.run_ranges(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
      BroadcastRow stretch{};
      for (int64_t at = begin; at < end; at += stretch.count) {
        for (size_t i = 0; i < walk.strides.size(); ++i) {
          stretch.operands[i] =
              args.in<std::byte>(i) + strided_offset(at, walk.sizes, walk.strides[i]) * bytes[i];
          stretch.steps[i] = walk.strides[i].back();
        }
        stretch.result = args.out<std::byte>() + at * result_bytes;
        stretch.count = std::min(end - at, walk.sizes.back() - at % walk.sizes.back());
        row(stretch);
      }
    });
  }};
}

}  // namespace pirogue::cpu
