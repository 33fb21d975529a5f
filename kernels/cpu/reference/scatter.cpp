#include "kernels/common/merge.h"
#include "kernels/cpu/reference/indices.h"

namespace pirogue::cpu {
namespace {

// x and the updates, both as lists of slices.
struct Scatter {
  int64_t slices = 0;  // of x
  int64_t slice_size = 1;
  int64_t updates = 0;
  // The slice of x that an update goes to, or -1 if another rank has it; and its own place among the updates.
  std::function<int64_t(const void* indices, int64_t update)> target;
  std::function<int64_t(int64_t update)> source = [](int64_t update) { return update; };
  Merge merge;

  // Whether the workspace counts each slice's updates.
  bool counts() const {
    return merge.kind == Merge::kMean || (merge.kind != Merge::kAssign && !merge.include_self);
  }
};

template <class T>
void run_scatter(const Scatter& scatter, const KernelArgs& args) {
  copy_first_operand(args, scatter.slices * scatter.slice_size * static_cast<int64_t>(sizeof(T)));
  auto* hits = static_cast<int64_t*>(args.workspace);
  // Only the slices that are updated are visited: x may be far larger than the updates.
  const auto for_each_hit = [&](const auto& visit) {
    for (int64_t update = 0; update < scatter.updates; ++update) {
      if (const int64_t slice = scatter.target(args.operands[1], update); slice >= 0) visit(slice);
    }
  };
  if (scatter.counts()) for_each_hit([&](int64_t slice) { hits[slice] = 0; });
  for (int64_t update = 0; update < scatter.updates; ++update) {
    const int64_t slice = scatter.target(args.operands[1], update);
    if (slice < 0) continue;
    const bool is_first = scatter.counts() && hits[slice]++ == 0;
    const T* from = args.in<T>(2) + scatter.source(update) * scatter.slice_size;
    T* to = args.out<T>() + slice * scatter.slice_size;
    for (int64_t i = 0; i < scatter.slice_size; ++i) to[i] = scatter.merge.apply(to[i], from[i], is_first);
  }
  // Only put_along_axis takes means, and its slices are single elements.
  if (scatter.merge.kind != Merge::kMean) return;
  for_each_hit([&](int64_t at) {
    if (hits[at] > 0) args.out<T>()[at] = scatter.merge.finish(args.out<T>()[at], hits[at]);
    hits[at] = 0;
  });
}

// It goes by bytes, so that x is not widened as a whole for the sake of a few updates.
void run_assignments(const Scatter& scatter, int64_t slice_bytes, const KernelArgs& args) {
  copy_first_operand(args, scatter.slices * slice_bytes);
  for (int64_t update = 0; update < scatter.updates; ++update) {
    const int64_t slice = scatter.target(args.operands[1], update);
    if (slice < 0) continue;
    std::copy_n(args.in<std::byte>(2) + scatter.source(update) * slice_bytes, slice_bytes,
                args.out<std::byte>() + slice * slice_bytes);
  }
}

std::optional<Kernel> kernel_of(const Signature& op, const Scatter& scatter) {
  if (scatter.merge.kind == Merge::kAssign) {
    const int64_t slice_bytes = scatter.slice_size * static_cast<int64_t>(byte_size(op.result().dtype));
    return Kernel{[=](const KernelArgs& args) { run_assignments(scatter, slice_bytes, args); }};
  }
  return for_element_type<float, double, int64_t, Complex>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[scatter](const KernelArgs& args) { run_scatter<T>(scatter, args); },
                  scatter.counts() ? scatter.slices * sizeof(int64_t) : 0};
  });
}

std::optional<Kernel> bind_scatter(const Signature& op, int /*threads*/) {
  const AxisView x(op.operand(0).shape, 0);
  return kernel_of(op, {.slices = x.length,
                        .slice_size = x.inner,
                        .updates = op.operand(1).size(),
                        .target = [rows = IndexedDim(op, x.length), read = IndexReader(op.operand(1))](
                                      const void* indices, int64_t i) { return rows.find(read(indices, i)); },
                        .merge = Merge(op)});
}

std::optional<Kernel> bind_scatter_nd_add(const Signature& op, int /*threads*/) {
  const AxisView x(op.operand(0).shape, 0, static_cast<int>(op.operand(1).shape.back()));
  return kernel_of(op, {.slices = x.length,
                        .slice_size = x.inner,
                        .updates = AxisView(op.operand(1).shape, -1).outer,
                        .target = [lists = CoordinateLists(op)](const void* indices,
                                                                int64_t i) { return lists.find(indices, i); },
                        .merge = Merge(op)});
}

std::optional<Kernel> bind_put_along_axis(const Signature& op, int /*threads*/) {
  return kernel_of(op, {.slices = op.result().size(),
                        .updates = op.operand(1).size(),
                        .target = [places = PlacesAlongAxis(op)](
                                      const void* indices, int64_t i) { return places.find(indices, i); },
                        .source = [shape = op.operand(1).shape, strides = strides_of(op.operand(2).shape)](
                                      int64_t i) { return strided_offset(i, shape, strides); },
                        .merge = Merge(op)});
}

}  // namespace

void add_scatter_kernels(KernelLibrary& library) {
  library.add("scatter", bind_scatter);
  library.add("scatter_nd_add", bind_scatter_nd_add);
  library.add("put_along_axis", bind_put_along_axis);
}

}  // namespace pirogue::cpu
