// The updates are sorted by the slice that they go to, so that one thread can apply an element's in their
// order. Atomics would apply them in any.

#include "kernels/cuda/movement/scatter.h"

#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

template <class Finder>
std::optional<Kernel> kernel_of(const Signature& op, const Finder& finder, int64_t updates,
                                int64_t slice_size, const StridedOffsets& sources) {
  const Scatter scatter{updates, Divider(slice_size), sources, Merge(op)};
  const Sort sort{AxisLines(AxisView({updates}, 0)), updates, false};
  size_t workspace_bytes = sort.workspace_bytes();
  const size_t offset = reserve(workspace_bytes, updates * sizeof(int64_t));
  return for_element_type<F16, BF16, float, double, int64_t, C128>(op.result().dtype, [&]<class T>(T) {
    auto enqueue = [=, bytes = op.result().byte_size(),
                    wide = has_wide_indices(op, 1)](const KernelArgs& args) {
      copy_bytes(args.operands[0], args.results[0], bytes, args.stream);
      auto* targets = reinterpret_cast<int64_t*>(static_cast<std::byte*>(args.workspace) + offset);
      launch_find_targets(finder, {args.operands[1], wide}, targets, updates, args.fault, args.stream);
      const Ranked* order = launch_ranking<int64_t>(sort, targets, args.workspace, args.stream);
      launch_scatter(scatter, targets, order, args.in<T>(2), args.out<T>(), args.stream);
    };
    return Kernel{std::move(enqueue), workspace_bytes, {IndexedDim::kFault}};
  });
}

StridedOffsets in_order(int64_t count) { return {Shape{count}, Shape{1}}; }

std::optional<Kernel> bind_scatter(const Signature& op, Context& /*context*/) {
  const AxisView x(op.operand(0).shape, 0);
  const int64_t updates = op.operand(1).size();
  return kernel_of(op, CoordinateLists{1, {indexed_dim_of(op, x.length)}}, updates, x.inner,
                   in_order(updates));
}

std::optional<Kernel> bind_scatter_nd_add(const Signature& op, Context& /*context*/) {
  const AxisView x(op.operand(0).shape, 0, static_cast<int>(op.operand(1).shape.back()));
  const int64_t updates = AxisView(op.operand(1).shape, -1).outer;
  return kernel_of(op, coordinate_lists_of(op), updates, x.inner, in_order(updates));
}

std::optional<Kernel> bind_put_along_axis(const Signature& op, Context& /*context*/) {
  return kernel_of(op, places_along_axis_of(op), op.operand(1).size(), 1,
                   {op.operand(1).shape, strides_of(op.operand(2).shape)});
}

}  // namespace

void add_scatter_kernels(KernelLibrary& library) {
  library.add("scatter", bind_scatter);
  library.add("scatter_nd_add", bind_scatter_nd_add);
  library.add("put_along_axis", bind_put_along_axis);
}

}  // namespace pirogue::cuda
