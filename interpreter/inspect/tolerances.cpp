#include "interpreter/inspect/tolerances.h"

#include "interpreter/inspect/compare.h"
#include "ir/op_def.h"
#include "ir/ops/narrow.h"
namespace pirogue {

Tolerances::Tolerances(const Module& module, Precision precision, std::optional<double> given)
    : module_(module), precision_(precision), given_(given), by_value_(module.values.size()) {
  // A product on quantised weights may round its other operand to 16 bits, or to 8.
  walk(module.body, [&](const Op& op) {
    if (op.name != "dequantize_blocks") return;
    const bool to_8_bits = narrow_format_of(op.attrs) != NarrowFormat::Blocks8;
    rounds_for_blocks_ = std::max(rounds_for_blocks_, to_8_bits ? default_tolerance(DType::BF16) : 1e-3);
    block_rounding_ = std::max(block_rounding_, to_8_bits ? 0x1p-8 : 0x1p-16);
  });
  Floats passed_on(module.values.size());  // inputs are exact, whatever their type
  walk(module.body, [&](const Op& op) {
    double inherited = of_product(op);
    Values made = op.results;
    for (const Block& region : op.regions) {
      walk(region, [&](const Op& part) { inherited = std::max(inherited, of_product(part)); });
      made.insert(made.end(), region.arguments.begin(), region.arguments.end());
    }
    for (const ValueId id : values_read_by(op)) inherited = std::max(inherited, passed_on[id]);
    for (const ValueId id : made) {
      const double own = default_tolerance(module.type(id).dtype);
      by_value_[id] = own > 0 ? std::max(own, inherited) : 0;
      if (!op.operands.empty()) passed_on[id] = by_value_[id];
    }
  });
}

double Tolerances::of(std::span<const Op* const> ops) const {
  double tolerance = 0;
  for (const Op* op : ops) {
    tolerance = std::max(tolerance, of_product(*op));
    for (const Values& values : {op->inputs(), op->results}) {
      for (const ValueId id : values)
        tolerance = std::max(tolerance, default_tolerance(module_.type(id).dtype));
    }
  }
  return given_.value_or(tolerance);
}

// 0 for any other op.
double Tolerances::of_product(const Op& op) const {
  if (!op.def->has(kSumsProducts) || op.results.empty()) return 0;
  const DType dtype = module_.type(op.results[0]).dtype;
  if (rounds_for_blocks_ > 0 && op.def->fuses_as == FusesAs::MatrixProduct)
    return std::max(rounds_for_blocks_, default_tolerance(dtype));
  const bool is_tf32 = precision_ == Precision::TF32 && dtype == DType::F32;  // which has f16's digits
  return default_tolerance(is_tf32 ? DType::F16 : dtype);
}

}  // namespace pirogue
