#include "passes/fuse/dataflow.h"

#include <utility>

#include "ir/ops/support.h"
#include "passes/fuse/support.h"

namespace pirogue {
namespace {

void rewrite_block(Module& module, Block& block, const std::vector<int>& uses, const BlockRewrite& rewrite) {
  for (Op& op : block.ops) {
    for (Block& region : op.regions) rewrite_block(module, region, uses, rewrite);
  }
  const std::vector<Op> ops = std::exchange(block.ops, {});
  BlockWriter writer(module, block);
  rewrite(ops, Dataflow(module, ops, uses), writer);
}

}  // namespace

Dataflow::Dataflow(const Module& module, const std::vector<Op>& ops, const std::vector<int>& uses)
    : module_(module), uses_(uses) {
  for (const Op& op : ops) {
    for (const ValueId id : op.inputs()) readers_[id].push_back(&op);
    if (!is_plain(module, op)) continue;
    for (const ValueId id : op.results) makers_[id] = &op;
  }
}

const Op* Dataflow::maker(ValueId value, std::string_view name) const {
  const auto found = makers_.find(value);
  return found != makers_.end() && found->second->name == name ? found->second : nullptr;
}

ValueId Dataflow::source(ValueId value) const {
  while (makers_.contains(value) && makers_.at(value)->def->has(kView))
    value = makers_.at(value)->operands[0];
  return value;
}

std::optional<std::vector<const Op*>> Dataflow::readers(ValueId value) const {
  std::vector<const Op*> all;
  for (Values pending = {value}; !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (uses(id) == 0) continue;
    if (!readers_.contains(id) || std::ssize(readers_.at(id)) != uses(id)) return std::nullopt;
    for (const Op* op : readers_.at(id)) {
      if (op->def->has(kView) && makers_.contains(op->results[0])) {
        pending.push_back(op->results[0]);
      } else {
        all.push_back(op);
      }
    }
  }
  return all;
}

void BlockWriter::define(const Values& results, std::string_view name, Values operands, Attrs attrs) {
  Op op;
  op.name = name;
  op.operands = std::move(operands);
  op.attrs = std::move(attrs);
  op.location = location();
  check(op);
  op.results = results;
  keep(std::move(op));
}

ValueId BlockWriter::as_f32(ValueId value) {
  if (value == kNoValue) return value;
  const auto [entry, is_new] = widened_.try_emplace(value);
  if (is_new) entry->second = cast_to(*this, value, DType::F32);
  return entry->second;
}

void rewrite_blocks(Module& module, const BlockRewrite& rewrite) {
  rewrite_block(module, module.body, count_uses(module), rewrite);
  remove_dead_ops(module);
}

}  // namespace pirogue
