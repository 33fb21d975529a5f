#include "ir/sharding/rule.h"

#include <algorithm>
#include <map>

namespace pirogue {
namespace {

std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> terms;
  for (size_t comma = 0; (comma = text.find(',')) != std::string_view::npos; text.remove_prefix(comma + 1)) {
    terms.push_back(text.substr(0, comma));
  }
  terms.push_back(text);
  return terms;
}

// Gives each dim of `shape` the factor of the result dim that it is aligned with, unless it broadcasts.
void align_last_dims(TensorFactors& dims, const Shape& shape, const Shape& result) {
  for (size_t back = 1; back <= std::min(shape.size(), result.size()); ++back) {
    const size_t factor = result.size() - back;
    if (shape[shape.size() - back] == result[factor]) dims[shape.size() - back] = {static_cast<int>(factor)};
  }
}

std::string letter(int factor) {
  return factor < 18 ? std::string(1, static_cast<char>('i' + factor)) : fmt::format("<{}>", factor);
}

std::string terms_string(const std::vector<TensorFactors>& tensors) {
  std::string text;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (i > 0) text += ',';
    for (const DimFactors& dim : tensors[i]) {
      std::string letters;
      for (const int factor : dim) letters += letter(factor);
      text += dim.empty() ? "_" : dim.size() == 1 ? letters : "(" + letters + ")";
    }
  }
  return text;
}

}  // namespace

void LocalOp::become_copy_of(int operand) {
  name = "assign";
  attrs = {};
  operands = {operands[operand]};
}

Rule Rule::whole(const Signature& op) {
  Rule rule;
  for (const std::optional<Type>& type : op.operands) rule.operands.emplace_back(type ? type->rank() : 0);
  for (const Type& type : op.results) rule.results.emplace_back(type.rank());
  return rule;
}

Rule Rule::elementwise(const Signature& op) {
  Rule rule = whole(op);
  const Shape& shape = op.result().shape;
  for (const int64_t size : shape) rule.add_factor(size);
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.has(i)) align_last_dims(rule.operands[i], op.operand(i).shape, shape);
  }
  for (size_t i = 0; i < op.results.size(); ++i) align_last_dims(rule.results[i], op.results[i].shape, shape);
  return rule;
}

Rule Rule::einsum(const Signature& op, std::string_view equation) {
  Rule rule = whole(op);
  const size_t arrow = equation.find("->");
  const std::string_view outputs = equation.substr(arrow + 2);

  struct Use {
    DimFactors* dim;
    int64_t size;
    int factor;
  };
  std::vector<Use> uses;
  std::map<char, int> factors;
  const auto read_term = [&](std::string_view term, const Type& type, TensorFactors& dims) {
    if (term.size() != dims.size()) fail_run("the rule '{}' does not fit {}", equation, to_string(type));
    for (size_t dim = 0; dim < term.size(); ++dim) {
      if (term[dim] == '_') continue;
      const auto [entry, is_new] = factors.try_emplace(term[dim], static_cast<int>(rule.factors.size()));
      const bool kept = outputs.find(term[dim]) != std::string_view::npos;
      if (is_new) rule.add_factor(1, kept ? FactorKind::Parallel : FactorKind::Reduced);
      Factor& factor = rule.factors[entry->second];
      if (type.shape[dim] != 1) factor.size = type.shape[dim];
      // One axis cannot split two dims of a tensor, as a diagonal would need.
      if (term.find(term[dim]) != dim) factor.kind = FactorKind::Whole;
      uses.push_back({&dims[dim], type.shape[dim], entry->second});
    }
  };
  const std::vector<std::string_view> operands = split_at_commas(equation.substr(0, arrow));
  for (int i = 0; i < std::min<int>(op.operand_count(), operands.size()); ++i) {
    if (op.has(i)) read_term(operands[i], op.operand(i), rule.operands[i]);
  }
  const std::vector<std::string_view> results = split_at_commas(outputs);
  for (size_t i = 0; i < std::min(op.results.size(), results.size()); ++i) {
    read_term(results[i], op.results[i], rule.results[i]);
  }
  for (const Use& use : uses) {
    if (use.size == rule.factors[use.factor].size) *use.dim = {use.factor};
  }
  return rule;
}

int Rule::add_factor(int64_t size, FactorKind kind) {
  factors.push_back({size, kind});
  return static_cast<int>(factors.size()) - 1;
}

bool has_fixed_shapes(const Signature& op) {
  const auto is_fixed = [](const std::optional<Type>& type) {
    return !type || type->is_static() || type->kind == ValueKind::SelectedRows;
  };
  return (op.runtime_attrs.empty() || op.def->has(kRuleTakesRuntimeAttrs)) &&
         std::all_of(op.operands.begin(), op.operands.end(), is_fixed) &&
         std::all_of(op.results.begin(), op.results.end(), [](const Type& type) { return type.is_static(); });
}

Rule rule_of(const Signature& op) {
  return has_fixed_shapes(op) && op.def->rule != nullptr ? op.def->rule(op) : Rule::whole(op);
}

std::string to_string(const Rule& rule) {
  constexpr std::string_view kKindNames[] = {"parallel", "reduced", "windowed", "normalized", "whole"};
  std::string text = terms_string(rule.operands) + "->" + terms_string(rule.results);
  for (size_t i = 0; i < rule.factors.size(); ++i) {
    const FactorKind kind = rule.factors[i].kind;
    if (kind == FactorKind::Parallel) continue;
    text += fmt::format(", {} {}", letter(static_cast<int>(i)), kKindNames[static_cast<size_t>(kind)]);
  }
  return text;
}

}  // namespace pirogue
