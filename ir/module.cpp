#include "ir/module.h"

#include <algorithm>
#include <unordered_set>

#include "ir/op_def.h"
#include "ir/support/limits.h"

namespace pirogue {
namespace {

bool must_stay(const Op& op) {
  const auto any_must_stay = [](const Block& region) {
    return std::any_of(region.ops.begin(), region.ops.end(),
                       [](const Op& inner) { return !inner.is(OpKind::Yield) && must_stay(inner); });
  };
  return op.def == nullptr || op.results.empty() || op.is(OpKind::Data) || op.is(OpKind::State) ||
         op.def->has(kCommunication) || op.def->has(kHasEffect) ||
         std::any_of(op.regions.begin(), op.regions.end(), any_must_stay);
}

template <class Visit>
void for_each_input(const Op& op, const Visit& visit) {
  for (const ValueId id : op.operands) {
    if (id != kNoValue) visit(id);
  }
  for (const AttrOperand& operand : op.attr_operands) visit(operand.value);
}

void remove_dead_ops(Block& block, std::vector<bool>& needed) {
  std::vector<bool> is_dead(block.ops.size());
  for (size_t at = block.ops.size(); at-- > 0;) {
    Op& op = block.ops[at];
    const bool used =
        std::any_of(op.results.begin(), op.results.end(), [&](ValueId id) { return needed[id]; });
    is_dead[at] = !used && !must_stay(op);
    if (is_dead[at]) continue;
    for (Block& region : op.regions) remove_dead_ops(region, needed);
    for_each_input(op, [&](ValueId id) { needed[id] = true; });
  }
  std::erase_if(block.ops, [&](const Op& op) { return is_dead[&op - block.ops.data()]; });
}

}  // namespace

Op::Op() = default;
Op::Op(const Op&) = default;
Op::Op(Op&&) noexcept = default;
Op& Op::operator=(const Op&) = default;
Op& Op::operator=(Op&&) noexcept = default;
Op::~Op() = default;

bool Op::is(OpKind kind) const { return def != nullptr && def->kind == kind; }

Values Op::inputs() const {
  Values inputs;
  inputs.reserve(operands.size() + attr_operands.size());
  for_each_input(*this, [&](ValueId id) { inputs.push_back(id); });
  return inputs;
}

Module::Module() = default;
Module::Module(const Module&) = default;
Module::Module(Module&&) noexcept = default;
Module& Module::operator=(const Module&) = default;
Module& Module::operator=(Module&&) noexcept = default;
Module::~Module() = default;

std::string Module::unique_name(std::string_view name, ValueId id) {
  constexpr int kShortSuffixes = 8;  // past these the id is quicker, when many values share a name
  std::string unique = name.empty() ? std::to_string(id) : std::string(name);
  const size_t base = unique.size();
  for (int suffix = 1; !ids_by_name_.try_emplace(unique, id).second; ++suffix) {
    unique.resize(base);
    unique += "." + std::to_string(suffix <= kShortSuffixes ? suffix : id + suffix);
  }
  return unique;
}

ValueId Module::add_value(Type type, std::string_view name) {
  const auto id = static_cast<ValueId>(values.size());
  Value& value = values.emplace_back();
  value.name = unique_name(name, id);
  value.type = std::move(type);
  return id;
}

void Module::rename(ValueId id, std::string_view name) {
  const std::string wanted(name);  // `name` may be the value's own
  ids_by_name_.erase(values[id].name);
  values[id].name = unique_name(wanted, id);
}

void Module::inherit(ValueId heir, ValueId old) {
  std::swap(values[heir].name, values[old].name);
  ids_by_name_[values[heir].name] = heir;
  ids_by_name_[values[old].name] = old;
  if (values[old].sharding) {
    values[heir].sharding = values[old].sharding;
    values[heir].global_shape = values[old].global_shape;
    values[heir].derived = values[old].derived;
  }
}

ValueId Module::find_value(std::string_view name) const {
  const auto found = ids_by_name_.find(std::string(name));
  return found == ids_by_name_.end() ? kNoValue : found->second;
}

MeshRef Module::add_mesh(const Mesh& mesh) {
  if (MeshRef known = find_mesh(mesh.name())) {
    if (*known != mesh) fail("the program already has another mesh named @{}", mesh.name());
    return known;
  }
  if (meshes.size() == kMaxMeshes) fail("a program may have {} meshes at most", kMaxMeshes);
  return meshes.emplace_back(std::make_shared<Mesh>(mesh));
}

MeshRef Module::find_mesh(std::string_view name) const {
  for (const MeshRef& mesh : meshes) {
    if (mesh->name() == name) return mesh;
  }
  return nullptr;
}

int Module::rank_count() const {
  int highest = 0;
  for (const MeshRef& mesh : meshes) {
    highest = std::max(highest, *std::max_element(mesh->ranks().begin(), mesh->ranks().end()));
  }
  return highest + 1;
}

void walk(const Block& block, const std::function<void(const Op&)>& visit) {
  for (const Op& op : block.ops) {
    visit(op);
    for (const Block& region : op.regions) walk(region, visit);
  }
}

void walk(Block& block, const std::function<void(Op&)>& visit) {
  for (Op& op : block.ops) {
    visit(op);
    for (Block& region : op.regions) walk(region, visit);
  }
}

bool takes_weight(const Op& op) {
  return op.is(OpKind::Parameter) ||
         (op.is(OpKind::State) && op.attrs.has("initial") && op.attrs.flag("initial"));
}

std::vector<const Op*> ops_of(const Module& module, OpKind kind) {
  std::vector<const Op*> ops;
  for (const Op& op : module.body.ops) {
    if (op.is(kind)) ops.push_back(&op);
  }
  return ops;
}

Values values_read_by(const Op& op) {
  Values read = op.inputs();
  for (const Block& region : op.regions) {
    std::unordered_set<ValueId> inner(region.arguments.begin(), region.arguments.end());
    for (const Op& nested : region.ops) {
      for (const ValueId id : values_read_by(nested)) {
        if (!inner.contains(id)) read.push_back(id);
      }
      inner.insert(nested.results.begin(), nested.results.end());
    }
  }
  return read;
}

std::vector<int> count_uses(const Module& module) {
  std::vector<int> uses(module.values.size());
  walk(module.body, [&](const Op& op) { for_each_input(op, [&](ValueId id) { ++uses[id]; }); });
  return uses;
}

void remove_dead_ops(Module& module) {
  std::vector<bool> needed(module.values.size());
  remove_dead_ops(module.body, needed);
}

}  // namespace pirogue
