#include "passes/expansion.h"
#include "passes/pass.h"
#include "passes/spmd/search.h"

namespace pirogue {
namespace {

void for_each_value(const Module& module, const std::function<void(const Op&, ValueId)>& visit) {
  walk(module.body, [&](const Op& op) {
    for (const ValueId result : op.results) visit(op, result);
    for (const Block& region : op.regions) {
      for (const ValueId argument : region.arguments) visit(op, argument);
    }
  });
}

// Only a dense value of known shape can be split; every rank holds all of any other.
void settle_dynamic_values(Module& module) {
  const bool one_rank = module.rank_count() == 1;
  for_each_value(module, [&](const Op& op, ValueId id) {
    Value& value = module.value(id);
    if (value.type.is_static()) return;
    const bool is_dense = value.type.kind == ValueKind::Dense;
    if (op.is(OpKind::Data) && is_dense && !one_rank) {
      fail_at(op.location,
              "the input '{}' is {}: give its shape and run specialize, since shardings are planned for "
              "known sizes",
              op.attrs.string("name"), to_string(value.type));
    }
    if (value.sharding && !value.sharding->is_replicated() && is_dense && !one_rank) {
      fail_at(op.location, "%{} cannot be sharded as {}: its shape {} depends on data", value.name,
              to_string(*value.sharding), shape_string(value.type.shape));
    }
    value.sharding.reset();
  });
}

// A loop's result is its carried value. If the user gave them different shardings, a move follows the loop.
void separate_loop_results(Module& module, Block& block) {
  std::vector<Op> ops = std::move(block.ops);
  block.ops.clear();
  for (Op& op : ops) {
    std::vector<Op> moves;
    for (Block& region : op.regions) separate_loop_results(module, region);
    for (size_t i = 0; op.is(OpKind::While) && i < op.results.size(); ++i) {
      const Value& result = module.value(op.results[i]);
      const Value& carried = module.value(op.regions[0].arguments[i]);
      if (!result.sharding || !carried.sharding || *result.sharding == *carried.sharding) continue;
      const ValueId last = module.add_value(result.type, carried.name);
      moves.push_back(forwarding_op("reshard", last, op.results[i], op.location));
      op.results[i] = last;
    }
    block.ops.push_back(std::move(op));
    for (Op& move : moves) block.ops.push_back(std::move(move));
  }
}

}  // namespace

void complete_sharding(Module& module, const PassContext& /*context*/) {
  if (module.meshes.empty()) return;
  walk(module.body, [](const Op& op) {
    if (op.is(OpKind::FetchWindow) || op.is(OpKind::SendRows))
      fail_at(op.location, "run canonicalize before sharding a program again");
  });
  settle_dynamic_values(module);
  separate_loop_results(module, module.body);
  Completion completion(module);
  search_block(module.body, completion);
  narrow(module.body, completion);
  for_each_value(module, [&](const Op&, ValueId id) {
    Value& value = module.value(id);
    if (value.sharding) return;
    value.sharding = completion.table().sharding(completion.distributions[id]);
    value.derived = true;
  });
}

}  // namespace pirogue
