// The kernels that pick elements: by indices, or by their place in a matrix.

#include "kernels/cuda/movement/gather.h"

#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

// The table is operand `table`, and the indices are the other of the first two.
template <class Places>
Kernel gather_slices(const Signature& op, int table, int64_t slice_elements, const Places& places) {
  const int64_t slices = slice_elements == 0 ? 0 : op.result().size() / slice_elements;
  const auto slice_bytes = static_cast<int64_t>(slice_elements * byte_size(op.result().dtype));
  const auto enqueue = [=, wide = has_wide_indices(op, 1 - table)](const KernelArgs& args) {
    launch_gather({args.operands[table],
                   {args.operands[1 - table], wide},
                   args.results[0],
                   slices,
                   slice_bytes,
                   args.fault},
                  places, args.stream);
  };
  return {.enqueue = enqueue, .faults = {IndexedDim::kFault}};
}

Kernel bind_embedding(const Signature& op, Context& /*context*/) {
  const Shape& weight = op.operand(1).shape;
  PlacesInADim places{indexed_dim_of(op, weight[0]), Divider(op.operand(0).size()),
                      op.attrs.integer("padding_idx")};
  places.dim.wraps = false;
  return gather_slices(op, 1, weight[1], places);
}

Kernel bind_gather(const Signature& op, Context& /*context*/) {
  const AxisView view(op.operand(0).shape, op.attrs.integer("axis"));
  return gather_slices(op, 0, view.inner,
                       PlacesInADim{indexed_dim_of(op, view.length), Divider(op.operand(1).size()), -1});
}

Kernel bind_gather_nd(const Signature& op, Context& /*context*/) {
  const CoordinateLists lists = coordinate_lists_of(op);
  return gather_slices(op, 0, element_count(std::span(op.operand(0).shape).subspan(lists.length)), lists);
}

Kernel bind_take_along_axis(const Signature& op, Context& /*context*/) {
  return gather_slices(op, 0, 1, places_along_axis_of(op));
}

std::optional<Kernel> bind_one_hot(const Signature& op, Context& /*context*/) {
  if (op.result().dtype != DType::F32) return std::nullopt;
  IndexedDim classes = indexed_dim_of(op, op.result().shape.back());
  classes.wraps = false;
  const auto enqueue = [classes, count = op.operand(0).size(),
                        wide = has_wide_indices(op, 0)](const KernelArgs& args) {
    const float zero = 0;
    fill_elements(args.results[0], &zero, sizeof(zero), count * classes.held, args.stream);
    launch_one_hot({args.operands[0], wide}, count, classes, args.out<float>(), args.fault, args.stream);
  };
  return Kernel{.enqueue = enqueue, .faults = {IndexedDim::kFault}};
}

std::optional<Kernel> bind_shard_index(const Signature& op, Context& /*context*/) {
  if (op.result().dtype != DType::I64) return std::nullopt;
  const KeptIndices kept = kept_indices(op);
  const ShardIndex shard{op.attrs.integer("index_num"), kept.first, kept.count,
                         op.attrs.integer("ignore_value")};
  const auto enqueue = [shard, count = op.result().size()](const KernelArgs& args) {
    launch_shard_index(shard, args.in<int64_t>(0), args.out<int64_t>(), count, args.fault, args.stream);
  };
  return Kernel{.enqueue = enqueue, .faults = {ShardIndex::kFault}};
}

Kernel bind_triangle(const Signature& op, Context& /*context*/) {
  const Type& x = op.operand(0);
  const AxisView view(x.shape, -2);
  const Triangle triangle{.columns = Divider(view.inner),
                          .rows = Divider(view.length),
                          .edge = triangle_edge(op),
                          .lower = op.def->name == "tril",
                          .count = x.size(),
                          .element_bytes = static_cast<int64_t>(byte_size(x.dtype))};
  return {[triangle](const KernelArgs& args) {
    launch_triangle(triangle, args.operands[0], args.results[0], args.stream);
  }};
}

}  // namespace

void add_gather_kernels(KernelLibrary& library) {
  library.add("embedding", bind_embedding);
  library.add("gather", bind_gather);
  library.add("index_select", bind_gather);
  library.add("gather_nd", bind_gather_nd);
  library.add("take_along_axis", bind_take_along_axis);
  library.add("one_hot", bind_one_hot);
  library.add("shard_index", bind_shard_index);
  library.add("tril", bind_triangle);
  library.add("triu", bind_triangle);
}

}  // namespace pirogue::cuda
