#include "kernels/common/scan_geometry.h"

#include "ir/ops/scan.h"
#include "kernels/common/axis_view.h"

namespace pirogue {

ScanGeometry::ScanGeometry(const Signature& op)
    : product(op.def->name == "cumprod"),
      exclusive(op.attrs.flag("exclusive")),
      reverse(op.attrs.flag("reverse")),
      axis(op.attrs.integer(product ? "dim" : "axis")) {
  const int64_t length = AxisView(op.operand(0).shape, axis).length;
  const Ints bounds = op.has(1) ? op.attrs.ints("bounds") : Ints{0, length};
  const Range part = op.has(1) ? scanned_part(op) : Range{0, length};
  const Range held = scan_window(bounds, part, reverse);
  x_begin = held.begin;
  out_begin = part.begin;
  const auto count = static_cast<int64_t>(bounds.size()) - 1;
  for (int64_t i = 0; i < count; ++i) {
    const Range places{std::max(bounds[i], held.begin), std::min(bounds[i + 1], held.end)};
    if (places.size() <= 0) continue;
    if (op.has(1) && op.attrs.flag("scanned")) {
      const int64_t own = i - held_totals(op).begin;
      segments.push_back({places, {own, own + 1}});
    } else {
      segments.push_back({places, reverse ? Range{i + 1, count} : Range{0, i}});
    }
  }
}

}  // namespace pirogue
