#include "kernels/cuda/reductions/scan.h"

#include "kernels/common/scan_geometry.h"
#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

std::optional<Kernel> kernel_of(const Signature& op, Scan scan, int64_t axis,
                                const std::vector<ScanSegment>& segments, Context& context) {
  return for_element_type<float, double, int64_t, C128>(op.result().dtype, [&]<class T>(T) {
    const auto lines = [&](const Type& type) { return AxisLines(AxisView(type.shape, axis)); };
    scan.x = lines(op.operand(0));
    scan.out = lines(op.result());
    if (op.has(1)) scan.totals = lines(op.operand(1));
    const auto table = context.upload(segments);
    scan.segments = table.get();
    scan.segment_count = static_cast<int64_t>(segments.size());
    return Kernel{[scan, table, has_totals = op.has(1)](const KernelArgs& args) {
      launch_scan(scan, args.in<T>(0), has_totals ? args.in<T>(1) : nullptr, args.out<T>(), args.stream);
    }};
  });
}

std::optional<Kernel> bind_scan(const Signature& op, Context& context) {
  if (op.attrs.has("flatten") && op.attrs.flag("flatten")) return std::nullopt;
  const ScanGeometry geometry(op);
  std::vector<ScanSegment> segments;
  for (const auto& [places, earlier] : geometry.segments)
    segments.push_back({places.begin, places.end, earlier.begin, earlier.end});
  const Scan scan{.x_begin = geometry.x_begin,
                  .out_begin = geometry.out_begin,
                  .product = geometry.product,
                  .exclusive = geometry.exclusive,
                  .reverse = geometry.reverse};
  return kernel_of(op, scan, geometry.axis, segments, context);
}

std::optional<Kernel> bind_sum_segments(const Signature& op, Context& context) {
  const Ints& bounds = op.attrs.ints("bounds");
  std::vector<ScanSegment> segments;
  for (size_t i = 1; i < bounds.size(); ++i) segments.push_back({bounds[i - 1], bounds[i], 0, 0});
  return kernel_of(op, {.gives_totals = true}, op.attrs.integer("axis"), segments, context);
}

}  // namespace

void add_scan_kernels(KernelLibrary& library) {
  for (const char* name : {"cumsum", "cumprod", "cumsum_segments"}) library.add(name, bind_scan);
  library.add("sum_segments", bind_sum_segments);
}

}  // namespace pirogue::cuda
