#include <set>
#include <utility>

#include "ir/control_flow.h"
#include "ir/emitter.h"
#include "ir/inference.h"
#include "ir/rank_checks.h"

namespace pirogue {
namespace {

class Verifier {
 public:
  explicit Verifier(const Module& module) : module_(module), states_(module.values.size(), State::Unseen) {}

  void verify_block(const Block& block, bool is_region) {
    for (const ValueId argument : block.arguments) define(argument);
    for (const Op& op : block.ops) {
      located(op.location, op.name, [&] {
        verify_place(op, is_region, &op == &block.ops.back());
        verify_op(op);
      });
    }
    for (const ValueId argument : block.arguments) states_[argument] = State::OutOfScope;
    for (const Op& op : block.ops) {
      for (const ValueId result : op.results) states_[result] = State::OutOfScope;
    }
  }

 private:
  enum class State : uint8_t { Unseen, InScope, OutOfScope };

  const Value& value(ValueId id) const {
    if (id < 0 || id >= static_cast<ValueId>(states_.size())) fail("there is no value number {}", id);
    return module_.value(id);
  }

  void define(ValueId id) {
    const Value& defined = value(id);
    if (states_[id] != State::Unseen) fail("%{} is defined twice", defined.name);
    states_[id] = State::InScope;
    check_type(defined.type);
    if (!defined.sharding) return;
    const MeshRef known = module_.find_mesh(defined.sharding->mesh->name());
    if (!known || !same_mesh(known, defined.sharding->mesh))
      fail("%{} is on a mesh that is not declared", defined.name);
    check_sharding(*defined.sharding, defined.type);
    if (module_.rank) check_local_port(defined, *module_.rank);
  }

  // The ops through which a program meets its caller stand at the top level, under names of their own.
  void verify_place(const Op& op, bool in_region, bool is_last) {
    if (op.def == nullptr || !op.def->is_structural()) return;
    if (op.is(OpKind::Yield) && !(in_region && is_last)) fail("it must be the last op of a region");
    if (op.is(OpKind::Origin) && (in_region || !module_.rank))
      fail("only a rank's own program has one, at its top");
    if (op.is(OpKind::Schedule) && (in_region || module_.rank || std::exchange(has_schedule_, true)))
      fail("a global program may have one, at its top level");
    if ((op.is(OpKind::Reshard) || op.is(OpKind::FetchWindow) || op.is(OpKind::SendRows)) && module_.rank)
      fail("a rank's own program has communication ops instead");
    if (!op.is(OpKind::Data) && !op.is(OpKind::Fetch) && !op.is(OpKind::State) && !op.is(OpKind::SetState))
      return;
    if (in_region) fail("it cannot stand inside a region");
    const std::string& name = op.attrs.string("name");
    if (!port_names_.emplace(op.name, name).second) fail("the name \"{}\" is used twice", name);
  }

  void verify_port(const Op& op) {
    if (op.is(OpKind::Data)) {
      const int64_t levels = op.attrs.integer("lod_level");
      if (levels < 0 || levels > kMaxRank) fail("lod_level must be from 0 to {}, not {}", kMaxRank, levels);
    } else if (op.is(OpKind::State)) {
      state_values_[op.attrs.string("name")] = op.results[0];
      const Ints& outer = op.attrs.ints("outer_shape");
      const Value& state = value(op.results[0]);
      const Shape& shape = module_.rank && state.sharding ? state.global_shape : state.type.shape;
      if (!outer.empty() && (std::ssize(outer) > kMaxRank || std::ranges::min(outer) < 0 ||
                             element_count(outer) != element_count(shape)))
        fail("the outer_shape {} does not hold the elements of {}", list_string(outer), shape_string(shape));
    } else if (op.is(OpKind::SetState)) {
      const std::string& name = op.attrs.string("name");
      const auto state = state_values_.find(name);
      if (state == state_values_.end()) fail("there is no state \"{}\"", name);
      check_new_state(name, module_.type(state->second), module_.type(op.operands[0]));
    }
  }

  void verify_op(const Op& op) {
    for (const ValueId input : op.inputs()) {
      const Value& read = value(input);
      if (states_[input] != State::InScope) fail("%{} is not defined here", read.name);
    }
    for (const Block& region : op.regions) verify_block(region, true);
    for (const ValueId result : op.results) define(result);
    if (op.def == nullptr) return;
    if (op.def->has(kCommunication) && !module_.rank) fail("only a rank's own program can communicate");
    verify_attrs(op);
    verify_types(op);
    if (op.def->is_structural()) verify_port(op);
    if (op.def->has(kCommunication)) check_exchange_types(module_, op);
    if (module_.rank) check_handovers(module_, op);
  }

  static void verify_attrs(const Op& op) {
    for (const auto& [name, given] : op.attrs) {
      const AttrDef* attr = op.def->find_attr(name);
      if (attr == nullptr) fail("it has no attribute '{}'", name);
      if (!is_coerced(*attr, given) && coerce(*attr, given).variant().index() != given.variant().index()) {
        fail("the attribute '{}' cannot be {}", name, to_string(given));
      }
    }
  }

  void verify_types(const Op& op) {
    signature_.attrs = op.attrs;
    describe_operands(module_, op, signature_);
    for (const AttrDef& attr : op.def->attrs) signature_.attrs.at(attr.name);
    std::vector<Type> inferred = infer_results(signature_);
    if (op.def->is_structural() && (op.is(OpKind::If) || op.is(OpKind::While))) {
      inferred = infer_control_flow(module_, op);
    } else if (!op.regions.empty()) {
      fail("it takes no regions");
    } else if (op.def->infer == nullptr) {
      if (op.results.size() > 1 || (op.results.empty() && !op.def->has(kCommunication)))
        fail("it has one result");
      return;
    }
    if (inferred.size() != op.results.size())
      fail("it has {} results, not {}", inferred.size(), op.results.size());
    for (size_t i = 0; i < inferred.size(); ++i) {
      const Value& result = module_.value(op.results[i]);
      if (!compatible(inferred[i], result.type)) {
        fail("%{} is {}, not {}", result.name, to_string(inferred[i]), to_string(result.type));
      }
    }
  }

  const Module& module_;
  std::vector<State> states_;
  Signature signature_;  // of the op at hand; kept for its memory
  std::set<std::pair<std::string, std::string>> port_names_;
  std::map<std::string, ValueId> state_values_;
  bool has_schedule_ = false;
};

}  // namespace

void verify(const Module& module) {
  located(module.source, "", [&] {
    if (!module.body.arguments.empty()) fail("a program takes no arguments");
    Verifier(module).verify_block(module.body, false);
  });
}

}  // namespace pirogue
