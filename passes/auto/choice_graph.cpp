// Finds a program's nodes and flows. options.cpp lists what each node may do.

#include "passes/auto/choice_graph.h"

#include <algorithm>

#include "passes/pass.h"

namespace pirogue {

using Role = Node::Role;

ChoiceGraph::ChoiceGraph(const Module& module, const Cluster& cluster)
    : model_(module, cluster),
      lifetimes_(model_),
      table_(module),
      moves_(model_, table_),
      meshes_(module.values.size(), module.meshes[0]),
      flow_of_(module.values.size(), -1),
      is_weight_(module.values.size()),
      is_needed_(module.values.size()),
      may_be_partial_(module.values.size()) {
  if (module.meshes.size() > 1) {
    Module completed = module;
    complete_sharding(completed, {});
    for (size_t id = 0; id < meshes_.size(); ++id) {
      if (completed.values[id].sharding) meshes_[id] = completed.values[id].sharding->mesh;
    }
  }
  find_weights();
  add_block(module.body, 1);
}

// Work on whole load-time values is free, and so is cutting its result in any way. An annotation ends that.
void ChoiceGraph::find_weights() {
  walk(module().body, [&](const Op& op) {
    const Values inputs = op.inputs();
    const auto is_whole = [&](ValueId id) { return is_weight_[id] && !module().value(id).sharding; };
    if (!op.results.empty() && model_.is_loaded(op.results[0]) &&
        std::all_of(inputs.begin(), inputs.end(), is_whole)) {
      for (const ValueId result : op.results) is_weight_[result] = true;
    } else {
      for (const ValueId input : inputs) is_needed_[input] = true;
    }
  });
}

int ChoiceGraph::add_node(Node node) {
  node.mesh = meshes_[(node.results.empty() ? node.operands : node.results)[0]];
  if (node.role == Role::Whole) node.mesh = *std::ranges::max_element(module().meshes, {}, &Mesh::size);
  const auto [entry, is_new] = kind_ids_.try_emplace(description_of(node), static_cast<int>(kinds_.size()));
  if (is_new) kinds_.push_back(kind_of(node));
  node.kind = entry->second;
  const auto index = static_cast<int>(nodes_.size());
  for (int slot = 0; slot < static_cast<int>(node.results.size()); ++slot) {
    const ValueId result = node.results[slot];
    flow_of_[result] = static_cast<int>(flows_.size());
    flows_.push_back({result, {index, slot, lifetimes_.step_of(*node.op)}});
    may_be_partial_[result] = kinds_[node.kind].gives;
    if (const std::optional<Sharding>& annotation = module().value(result).sharding)
      may_be_partial_[result] =
          annotation->partial.empty() ? 0 : 1U << static_cast<int>(annotation->reduction);
  }
  nodes_.push_back(std::move(node));
  return index;
}

void ChoiceGraph::read(int node, int slot, const Op& where) {
  const ValueId value = nodes_[node].operands[slot];
  if (value != kNoValue) flows_[flow_of_[value]].readers.push_back({node, slot, lifetimes_.step_of(where)});
}

// Adds a node that reads its operands where its op stands.
void ChoiceGraph::add_reader(Node node) {
  const int index = add_node(std::move(node));
  for (int slot = 0; slot < static_cast<int>(nodes_[index].operands.size()); ++slot)
    read(index, slot, *nodes_[index].op);
}

void ChoiceGraph::add_control_flow(const Op& op, double turns) {
  add_reader({Role::Whole, &op, {op.operands[0]}, {}, turns});
  const bool is_loop = op.is(OpKind::While);
  std::vector<int> joins;
  for (size_t i = 0; i < op.results.size(); ++i) {
    Node join{Role::Join, &op, {}, {op.results[i]}, turns};
    for (const Block& region : op.regions)
      join.operands.push_back(region.ops.back().operands[is_loop ? i + 1 : i]);
    if (is_loop) {
      join.operands.push_back(op.operands[i + 1]);
      join.results.insert(join.results.begin(), op.regions[0].arguments[i]);
    }
    joins.push_back(add_node(std::move(join)));
    if (is_loop) read(joins.back(), 1, op);
  }
  const double inner_turns = turns * assumed_turns(op);
  for (size_t region = 0; region < op.regions.size(); ++region) {
    add_block(op.regions[region], inner_turns);
    const Op& yield = op.regions[region].ops.back();
    if (is_loop) add_reader({Role::Whole, &yield, {yield.operands[0]}, {}, inner_turns});
    for (const int join : joins) read(join, static_cast<int>(region), yield);
  }
}

void ChoiceGraph::add_block(const Block& block, double turns) {
  for (const Op& op : block.ops) {
    for (const AttrOperand& operand : op.attr_operands)
      add_reader({Role::Whole, &op, {operand.value}, {}, turns});
    if (!op.regions.empty()) {
      add_control_flow(op, turns);
    } else if (!op.results.empty() && is_weight_[op.results[0]]) {
      for (const ValueId result : op.results) {
        if (is_needed_[result]) add_node({Role::Weight, &op, {}, {result}, turns});
      }
    } else if (op.is(OpKind::Data)) {
      add_node({Role::Input, &op, {}, op.results});
    } else if (op.is(OpKind::State)) {
      states_[op.attrs.string("name")] = add_node({Role::Join, &op, {op.results[0]}, op.results});
    } else if (op.is(OpKind::SetState)) {
      const int state = states_.at(op.attrs.string("name"));
      nodes_[state].operands = op.operands;
      read(state, 0, op);
    } else if (!op.is(OpKind::Yield) && !op.is(OpKind::Schedule)) {
      const Role role = op.is(OpKind::Fetch)     ? Role::Output
                        : op.is(OpKind::Reshard) ? Role::Join
                                                 : Role::Compute;
      add_reader({role, &op, op.operands, op.results, turns});
    }
  }
}

// All that a node's options depend on.
std::string ChoiceGraph::description_of(const Node& node) const {
  std::string text = fmt::format("{} {} {}", static_cast<int>(node.role), node.turns, node.mesh->name());
  if (node.role == Role::Compute) {
    text +=
        fmt::format(" {} {} {}", node.op->name, to_string(node.op->attrs), model_.fused_operand(*node.op));
    for (const AttrOperand& operand : node.op->attr_operands) text += " " + operand.name;
  }
  for (const ValueId id : node.operands) {
    text += id == kNoValue ? " none"
                           : fmt::format(" {} {} {} {}", to_string(module().type(id)), may_be_partial_[id],
                                         model_.is_loaded(id), model_.held_share(id));
  }
  for (const ValueId id : node.results) {
    const Value& value = module().value(id);
    text += fmt::format(" -> {} {} {} {}", to_string(value.type), model_.is_read(id), model_.held_share(id),
                        value.sharding ? to_string(*value.sharding) : "");
  }
  return text;
}

}  // namespace pirogue
