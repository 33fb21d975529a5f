#include "kernels/common/scalar_math.h"
#include "kernels/common/scan_geometry.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

template <class T>
struct Scan : ScanGeometry {
  AxisView x, out, totals;

  void operator()(const KernelArgs& args) const {
    for (int64_t line = 0; line < out.lines(); ++line) {
      for (const Segment& segment : segments) scan(args, line, segment);
    }
  }

  void scan(const KernelArgs& args, int64_t line, const Segment& segment) const {
    T running = product ? 1 : 0;
    for (int64_t i = segment.earlier.begin; i < segment.earlier.end; ++i) {
      running = scalar::add(running, args.in<T>(1)[totals.start_of(line) + i * totals.inner]);
    }
    const T* terms = args.in<T>(0) + x.start_of(line);
    T* results = args.out<T>() + out.start_of(line);
    for (int64_t step = 0; step < segment.places.size(); ++step) {
      const int64_t place = reverse ? segment.places.end - 1 - step : segment.places.begin + step;
      const T term = terms[(place - x_begin) * x.inner];
      const T next = product ? scalar::multiply(running, term) : scalar::add(running, term);
      if (place >= out_begin && place < out_begin + out.length) {
        results[(place - out_begin) * out.inner] = exclusive ? running : next;
      }
      running = next;
    }
  }
};

std::optional<Kernel> bind_scan(const Signature& op, int /*threads*/) {
  if (op.attrs.has("flatten") && op.attrs.flag("flatten")) return std::nullopt;
  const ScanGeometry geometry(op);
  const auto view = [&](const Type& type) { return AxisView(type.shape, geometry.axis); };
  return for_element_type<double, int64_t, Complex>(op.result().dtype, [&]<class T>(T) {
    return Kernel{
        Scan<T>{geometry, view(op.operand(0)), view(op.result()), view(op.operand(op.has(1) ? 1 : 0))}};
  });
}

std::optional<Kernel> bind_sum_segments(const Signature& op, int /*threads*/) {
  const AxisView x(op.operand(0).shape, op.attrs.integer("axis"));
  const AxisView out(op.result().shape, op.attrs.integer("axis"));
  return for_element_type<double, int64_t, Complex>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[x, out, bounds = op.attrs.ints("bounds")](const KernelArgs& args) {
      for (int64_t line = 0; line < out.lines(); ++line) {
        const T* terms = args.in<T>(0) + x.start_of(line);
        for (int64_t segment = 0; segment < out.length; ++segment) {
          T total = 0;
          for (int64_t i = bounds[segment]; i < bounds[segment + 1]; ++i)
            total = scalar::add(total, terms[i * x.inner]);
          args.out<T>()[out.start_of(line) + segment * out.inner] = total;
        }
      }
    }};
  });
}

}  // namespace

void add_scan_kernels(KernelLibrary& library) {
  for (const char* name : {"cumsum", "cumprod", "cumsum_segments"}) library.add(name, bind_scan);
  library.add("sum_segments", bind_sum_segments);
}

}  // namespace pirogue::cpu
