#include "passes/schedule/batch_dims.h"

#include <algorithm>
#include <set>

#include "ir/schedule.h"

namespace pirogue {
namespace {

constexpr int kWhole = BatchDims::kWhole;
using Split = BatchDims::Split;

// Time can split a dim only by its outermost factor.
int major_factor(const DimFactors& dim, const Rule& rule) {
  const auto found = std::ranges::find_if(dim, [&](int factor) { return rule.factors[factor].size != 1; });
  return found == dim.end() ? kWhole : *found;
}

bool is_plain_tensor(const Type& type) {
  return type.is_static() && type.lod.empty() && type.size() > 0 && type.rank() < kMaxRank;
}

std::optional<Rule> rule_in_time(const Module& module, const Op& op) {
  if ((op.def->rule == nullptr && !op.is(OpKind::Reshard)) || op.def->has(kOptimizer)) return std::nullopt;
  // Its rule says where rows may lie, and not that a part of one side comes from that part of the other.
  if (op.def->has(kRoutesRows)) return std::nullopt;
  const auto suits = [&](ValueId id) { return id == kNoValue || is_plain_tensor(module.type(id)); };
  if (!std::ranges::all_of(op.operands, suits) || !std::ranges::all_of(op.results, suits))
    return std::nullopt;
  const Signature signature = signature_of(module, op);
  return op.is(OpKind::Reshard) ? Rule::elementwise(signature) : rule_of(signature);
}

bool can_split_in_time(const Rule& rule, int factor, int64_t rows) {
  if (factor == kWhole || rule.factors[factor].size % rows != 0) return false;
  if (rule.factors[factor].kind != FactorKind::Parallel && rule.factors[factor].kind != FactorKind::Reduced)
    return false;
  for (const std::vector<TensorFactors>* tensors : {&rule.operands, &rule.results}) {
    for (const TensorFactors& dims : *tensors) {
      for (const DimFactors& dim : dims) {
        if (std::ranges::count(dim, factor) > 0 && major_factor(dim, rule) != factor) return false;
      }
    }
  }
  return true;
}

void set_split(BatchDims& batch, const Op& op, size_t place, Split split) {
  for (size_t i = 0; i < op.results.size(); ++i)
    batch.dims[op.results[i]] = split.dim_of(split.rule.results[i]);
  batch.splits[place] = std::move(split);
}

void follow_forward(const Module& module, BatchDims& batch) {
  for (size_t place = 0; place < module.body.ops.size(); ++place) {
    const Op& op = module.body.ops[place];
    std::optional<Rule> rule;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const int dim = op.operands[i] == kNoValue ? kWhole : batch.dims[op.operands[i]];
      if (dim == kWhole || !(rule || (rule = rule_in_time(module, op)))) continue;
      const int factor = major_factor(rule->operands[i][dim], *rule);
      if (!can_split_in_time(*rule, factor, batch.rows)) continue;
      set_split(batch, op, place, {factor, std::move(*rule)});
      break;
    }
  }
}

// The dim along which an op takes `value` in parts, or kWhole if it needs all of it.
int dim_read(const BatchDims& batch, const Op& reader, int place, ValueId value) {
  const Split& split = batch.splits[place];
  if (!split.repeats() || std::ranges::count(reader.attr_operands, value, &AttrOperand::value) > 0)
    return kWhole;
  std::set<int> dims;
  for (size_t i = 0; i < reader.operands.size(); ++i) {
    if (reader.operands[i] == value) dims.insert(split.dim_of(split.rule.operands[i]));
  }
  return dims.size() == 1 ? *dims.begin() : kWhole;
}

// What does not come from the inputs, but is only read in parts, is made in parts too: masks, and the seeds
// of gradients.
void follow_backward(const Module& module, const DefUse& uses, BatchDims& batch) {
  const std::vector<Op>& ops = module.body.ops;
  for (size_t place = ops.size(); place-- > 0;) {
    const Op& op = ops[place];
    if (batch.splits[place].repeats() || op.results.size() != 1) continue;
    std::set<int> dims;
    for (const int reader : uses.readers[op.results[0]])
      dims.insert(dim_read(batch, ops[reader], reader, op.results[0]));
    std::optional<Rule> rule =
        dims.size() == 1 && *dims.begin() != kWhole ? rule_in_time(module, op) : std::nullopt;
    const int factor = rule ? major_factor(rule->results[0][*dims.begin()], *rule) : kWhole;
    if (rule && can_split_in_time(*rule, factor, batch.rows))
      set_split(batch, op, place, {factor, std::move(*rule)});
  }
}

// Counts from the end. Ops that repeat are at odd distances, and the others at the even ones between.
void find_phases(const Module& module, const DefUse& uses, size_t held_back, BatchDims& batch) {
  const std::vector<Op>& ops = module.body.ops;
  std::vector<int> distances(ops.size());
  int farthest = 1, farthest_held_back = 0;
  for (size_t place = ops.size(); place-- > 0;) {
    const bool repeats = batch.splits[place].repeats();
    int distance = repeats && place < held_back ? farthest_held_back + 1 : 0;
    for (const ValueId id : ops[place].results) {
      for (const int reader : uses.readers[id]) {
        const bool in_step =
            repeats && batch.dims[id] != kWhole && dim_read(batch, ops[reader], reader, id) == batch.dims[id];
        distance = std::max(distance, distances[reader] + (repeats && !in_step ? 1 : 0));
      }
    }
    distances[place] = distance + (distance % 2 == (repeats ? 0 : 1) ? 1 : 0);
    if (repeats) farthest = std::max(farthest, distances[place]);
    if (repeats && place >= held_back) farthest_held_back = farthest;
  }
  batch.phase_count = farthest / 2 + 1;
  for (const int distance : distances) {
    batch.phases.push_back(batch.phase_count - std::max((distance + 1) / 2, 1));
    batch.is_final.push_back(distance == 0);
  }
}

}  // namespace

int64_t batch_size(const Module& module) {
  Ints sizes;
  for (const Op* data : ops_of(module, OpKind::Data)) {
    const Type& type = module.type(data->results[0]);
    if (is_plain_tensor(type) && type.rank() > 0 && type.shape[0] > 1) sizes.push_back(type.shape[0]);
  }
  return sizes.empty() ? 0 : *std::ranges::max_element(sizes, {}, [&](int64_t size) {
    return std::ranges::count(sizes, size);
  });
}

int BatchDims::Split::dim_of(const TensorFactors& dims) const {
  const auto found =
      std::ranges::find_if(dims, [&](const DimFactors& dim) { return std::ranges::count(dim, factor) > 0; });
  return found == dims.end() ? kWhole : static_cast<int>(found - dims.begin());
}

BatchDims::BatchDims(const Module& module, const DefUse& uses, bool waits_for_forward_pass)
    : rows(batch_size(module)), splits(module.body.ops.size()), dims(module.values.size(), kWhole) {
  for (const Op* data : ops_of(module, OpKind::Data)) {
    const Type& type = module.type(data->results[0]);
    if (is_plain_tensor(type) && type.rank() > 0 && type.shape[0] == rows)
      dims[inputs.emplace_back(data->results[0])] = 0;
  }
  follow_forward(module, *this);
  follow_backward(module, uses, *this);
  for (const ValueId id : inputs) dims[id] = kWhole;
  find_phases(module, uses, waits_for_forward_pass ? start_of_backward_pass(module) : 0, *this);
}

}  // namespace pirogue
