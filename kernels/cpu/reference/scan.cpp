#include "ir/ops/scan.h"

#include "kernels/cpu/reference/support.h"
#include "kernels/scalar_math.h"

namespace pirogue::cpu {
namespace {

// One segment of a scan, as places along the global axis.
struct Segment {
  Range places;
  Range earlier;  // the segments whose totals it starts from
};

template <class T>
struct Scan {
  AxisView x, out, totals;
  int64_t x_begin;  // the global places at which x and the result start
  int64_t out_begin;
  std::vector<Segment> segments;
  bool exclusive, reverse, product;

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
  const bool product = op.def->name == "cumprod";
  const bool reverse = op.attrs.flag("reverse");
  if (op.attrs.has("flatten") && op.attrs.flag("flatten")) return std::nullopt;
  const int64_t axis = op.attrs.integer(product ? "dim" : "axis");
  const AxisView x(op.operand(0).shape, axis);
  const Ints bounds = op.has(1) ? op.attrs.ints("bounds") : Ints{0, x.length};
  const Range part = op.has(1) ? scanned_part(op) : Range{0, x.length};
  const Range held = scan_window(bounds, part, reverse);
  const auto count = static_cast<int64_t>(bounds.size()) - 1;
  std::vector<Segment> segments;
  for (int64_t i = 0; i < count; ++i) {
    const Range places{std::max(bounds[i], held.begin), std::min(bounds[i + 1], held.end)};
    if (places.size() > 0) segments.push_back({places, reverse ? Range{i + 1, count} : Range{0, i}});
  }
  return for_element_type<double, int64_t, Complex>(op.result().dtype, [&]<class T>(T) {
    return Kernel{Scan<T>{x, AxisView(op.result().shape, axis),
                          op.has(1) ? AxisView(op.operand(1).shape, axis) : x, held.begin, part.begin,
                          segments, op.attrs.flag("exclusive"), reverse, product}};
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
