#include "kernels/cuda/reductions/search.h"

#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

std::optional<Kernel> bind_arg_extreme(const Signature& op, Context& /*context*/) {
  const ArgExtreme search{AxisLines(searched_lines(op)), op.def->name == "argmax",
                          op.result().dtype == DType::I64};
  return for_element_type<F16, BF16, float, double, int32_t, int64_t>(op.operand(0).dtype, [&]<class T>(T) {
    auto enqueue = [search](const KernelArgs& args) {
      launch_arg_extreme(search, args.in<T>(0), args.results[0], args.workspace, args.stream);
    };
    return Kernel{enqueue, search.workspace_bytes()};
  });
}

std::optional<Kernel> bind_sort(const Signature& op, Context& /*context*/) {
  const int64_t axis = op.attrs.integer("axis");
  const Sort sort{AxisLines(AxisView(op.operand(0).shape, axis)), AxisView(op.result().shape, axis).length,
                  sorts_descending(op)};
  return for_element_type<F16, BF16, float, double, int32_t, int64_t>(op.result().dtype, [&]<class T>(T) {
    auto enqueue = [sort](const KernelArgs& args) {
      launch_sort(sort, args.in<T>(0), args.out<T>(), args.out<int64_t>(1), args.workspace, args.stream);
    };
    return Kernel{enqueue, sort.workspace_bytes()};
  });
}

}  // namespace

void add_search_kernels(KernelLibrary& library) {
  for (const char* name : {"argmax", "argmin"}) library.add(name, bind_arg_extreme);
  for (const char* name : {"argsort", "topk"}) library.add(name, bind_sort);
}

}  // namespace pirogue::cuda
