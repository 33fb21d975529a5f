#include "passes/op_work.h"

#include <algorithm>
#include <optional>

#include "ir/ops/support.h"

namespace pirogue {
namespace {

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

const Factor* sole_factor(const DimFactors& dim, const Rule& rule) {
  return dim.size() == 1 ? &rule.factors[dim[0]] : nullptr;
}

// The elements in the dims that no factor describes, such as a filter's window.
double unfactored_elements(const TensorFactors& dims, const Shape& shape) {
  Shape rest;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    if (dims[dim].empty()) rest.push_back(shape[dim]);
  }
  return elements_of(rest);
}

// One multiply-add for each combination of the factors' indices.
double product_flops(const Signature& op, const Rule& rule, const LocalShapes& local) {
  std::vector<double> sizes;
  for (const Factor& factor : rule.factors) sizes.push_back(static_cast<double>(factor.size));
  for (int i = 0; i < op.operand_count(); ++i) {
    for (size_t dim = 0; op.has(i) && dim < rule.operands[i].size(); ++dim) {
      const Factor* factor = sole_factor(rule.operands[i][dim], rule);
      if (factor == nullptr) continue;
      double& size = sizes[rule.operands[i][dim][0]];
      if (factor->kind == FactorKind::Reduced) size = static_cast<double>(local.operands[i][dim]);
      // A transposed convolution applies its filter once for each input, not for each output.
      if (factor->kind == FactorKind::Windowed)
        size = std::min(size, static_cast<double>(op.operand(i).shape[dim]));
    }
  }
  const int weights = rule.linear.back()[0];
  double flops = 2 * unfactored_elements(rule.results[0], op.result().shape) *
                 unfactored_elements(rule.operands[weights], op.operand(weights).shape);
  for (const double size : sizes) flops *= size;
  return flops * ratio(elements_of(local.results[0]), elements_of(op.result().shape));
}

double elements_read(const Signature& op, const Rule& rule, const LocalShapes& local, int operand) {
  Shape shape = local.operands[operand];
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const Factor* factor = sole_factor(rule.operands[operand][dim], rule);
    if (factor != nullptr && factor->kind == FactorKind::Windowed && factor->size > 0)
      shape[dim] = std::min(shape[dim], size_of(factor->window(operand, {0, factor->size})));
  }
  // The ops that read at indices are those that can work on a part of their table.
  const bool looks_up = op.attrs.has("part_offset") && !op.def->has(kUpdatesFirstOperand);
  return looks_up ? std::min(elements_of(shape), elements_of(local.results[0])) : elements_of(shape);
}

bool is_view(const Signature& op) {
  if (op.def->has(kView)) return true;
  return op.def->view_offset != nullptr && has_fixed_shapes(op) && op.runtime_attrs.empty() &&
         op.def->view_offset(op).has_value();
}

bool does_nothing(const Signature& op) {
  return op.def->is_structural() || op.def->has(kCommunication) || op.results.empty() || is_view(op);
}

}  // namespace

bool is_bilinear(const Signature& op, const Rule& rule) {
  return rule.linear.size() > 1 && !op.def->has(kElementwise);
}

OpWork op_work(const Signature& op, const Rule& rule, const LocalShapes& local) {
  if (does_nothing(op)) return {};
  OpWork work;
  double largest = 0;
  const auto count = [&](const Type& type, double elements) {
    work.bytes += elements * static_cast<double>(byte_size(type.dtype));
    largest = std::max(largest, elements);
  };
  const int in_place = op.def->has(kUpdatesFirstOperand) && !op.def->has(kOptimizer) && op.operand_count() > 1
                           ? op.def->updated_operands
                           : 0;
  for (int i = in_place; i < op.operand_count(); ++i) {
    if (op.has(i)) count(op.operand(i), elements_read(op, rule, local, i));
  }
  for (size_t i = 0; i < op.results.size(); ++i) {
    const double elements = elements_of(local.results[i]);
    count(op.results[i], i < in_place ? std::min(elements, largest) : elements);
  }
  if (is_bilinear(op, rule)) {
    work.flops = product_flops(op, rule, local);
  } else if (op.def->flops != nullptr) {
    work.flops = op.def->flops(op, local);
  } else {
    work.flops = rule.only_moves_data ? 0 : largest;
  }
  return work;
}

OpWork op_work(const Signature& op) {
  if (does_nothing(op)) return {};
  LocalShapes whole;
  for (const std::optional<Type>& type : op.operands) whole.operands.push_back(type ? type->shape : Shape{});
  for (const Type& type : op.results) whole.results.push_back(type.shape);
  return op_work(op, rule_of(op), whole);
}

}  // namespace pirogue
