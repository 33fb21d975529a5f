#include "passes/fuse/huge_factors.h"

#include <algorithm>
#include <cmath>

#include "ir/host_tensor.h"
#include "passes/fuse/support.h"

namespace pirogue {
namespace {

// It leaves room for weights of 16 in f16, and of 2^64 otherwise. A NaN is huge too.
bool is_huge(double factor, DType dtype) {
  return !(std::fabs(factor) <= (dtype == DType::F16 ? 0x1p12 : 0x1p63));
}

// The operands that a multiplication or a batch norm takes its factors from, if they are known at load.
Values factor_operands(const Module& module, const Op& op, const std::vector<bool>& at_load) {
  if (op.def->fuses_as == FusesAs::BatchNorm) {
    Values terms = {op.operands[2]};
    if (op.operands.size() > 3 && op.operands[3] != kNoValue) terms.push_back(op.operands[3]);
    return std::all_of(terms.begin(), terms.end(), [&](ValueId id) { return at_load[id]; }) ? terms
                                                                                            : Values{};
  }
  for (const ValueId id : op.operands) {
    if (at_load[id] && module.type(id).is_static() && is_float(module.type(id).dtype)) return {id};
  }
  return {};
}

}  // namespace

std::vector<bool> find_huge_factors(const Module& module, std::initializer_list<FusesAs> roles,
                                    const LoadValues& load) {
  const std::vector<bool> at_load = find_load_time_values(module);
  std::vector<bool> huge(module.values.size());
  std::vector<std::pair<const Op*, size_t>> unread;  // with the count of its operands in `wanted`
  Values wanted;
  walk(module.body, [&](const Op& op) {
    if (std::ranges::find(roles, op.def->fuses_as) == roles.end() || !op.attr_operands.empty()) return;
    const ValueId result = op.results[0];
    if (!is_float(module.type(result).dtype)) return;
    if (op.def->fuses_as == FusesAs::Scale) {
      huge[result] = is_huge(op.attrs.number("scale"), module.type(result).dtype);
      return;
    }
    // Work on weights is not worth reading twice, and takes no time in a run if it is left as it is.
    const Values operands = at_load[result] ? Values{} : factor_operands(module, op, at_load);
    huge[result] = at_load[result] || (op.def->fuses_as == FusesAs::BatchNorm && operands.empty());
    if (!operands.empty()) unread.emplace_back(&op, operands.size());
    wanted.insert(wanted.end(), operands.begin(), operands.end());
  });
  if (!load || wanted.empty()) return huge;

  std::vector<Tensor> tensors;
  try {
    tensors = load(module, wanted);
  } catch (const Error&) {
    // The fault may lie in a branch that is never taken, so the run must be right without knowing the
    // factors.
    for (const auto& [op, count] : unread) huge[op->results[0]] = !module.weights.empty();
    return huge;
  }
  auto tensor = tensors.begin();
  for (const auto& [op, count] : unread) {
    Floats factors = to_doubles(*tensor++);
    if (op->def->fuses_as == FusesAs::BatchNorm) {
      const Floats scales = count > 1 ? to_doubles(*tensor++) : Floats(factors.size(), 1);
      const double epsilon = op->attrs.number("epsilon");
      for (size_t i = 0; i < factors.size(); ++i) factors[i] = scales[i] / std::sqrt(factors[i] + epsilon);
    }
    const DType dtype = module.type(op->results[0]).dtype;
    huge[op->results[0]] =
        std::any_of(factors.begin(), factors.end(), [&](double one) { return is_huge(one, dtype); });
  }
  return huge;
}

}  // namespace pirogue
