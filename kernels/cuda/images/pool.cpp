#include "kernels/cuda/images/pool.h"

#include "ir/ops/sliding.h"
#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

std::optional<Kernel> bind_pool(const Signature& op, Context& context) {
  return for_element_type<F16, BF16, float, double>(op.result().dtype, [&]<class T>(T) {
    const PoolGeometry geometry = pool_geometry(op);
    std::vector<PoolSpan> spans;  // the rows', then the columns'
    int64_t largest[2] = {};
    for (int axis = 0; axis < 2; ++axis) {
      for (int64_t i = 0; i < geometry.axes[axis].output; ++i) {
        const PoolCell cell = geometry.cell(axis, i);
        spans.push_back({cell.inputs.begin, cell.inputs.size(), cell.divisor});
        largest[axis] = std::max(largest[axis], cell.inputs.size());
      }
    }
    const bool with_index = op.results.size() > 1;
    const auto table = context.upload(spans);
    const auto row_places = context.upload(with_index ? op.attrs.ints("row_places") : Ints{});
    const auto column_places = context.upload(with_index ? op.attrs.ints("column_places") : Ints{});
    const Pooling pooling{ImageLayout(geometry.input),
                          ImageLayout(geometry.output),
                          table.get(),
                          table.get() + geometry.axes[0].output,
                          row_places.get(),
                          column_places.get(),
                          largest[0] * largest[1],
                          geometry.is_max};
    return Kernel{[pooling, with_index, table, row_places, column_places](const KernelArgs& args) {
      launch_pooling(pooling, args.in<T>(0), args.out<T>(), with_index ? args.out<int32_t>(1) : nullptr,
                     args.stream);
    }};
  });
}

}  // namespace

void add_pool_kernels(KernelLibrary& library) {
  library.add("pool2d", bind_pool);
  library.add("max_pool2d_with_index", bind_pool);
}

}  // namespace pirogue::cuda
