// The pass `translate-legacy`: rewrites the ops of a ProgramDesc as those of PIR.
//
// Types are inferred afresh, since the declared ones are loose, and no rule reads a dim: `specialize` may yet
// give the inputs other sizes.

#include <set>

#include "ir/importing.h"
#include "passes/legacy/legacy_op.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

constexpr std::string_view kPrefix = "legacy.";

const Translations& translations() {
  static const Translations all = [] {
    Translations table;
    add_renames(table);
    add_math_translations(table);
    add_shape_translations(table);
    add_layer_translations(table);
    add_quantized_translations(table);
    add_control_translations(table);
    return table;
  }();
  return all;
}

class Translator {
 public:
  explicit Translator(Module& module) : module_(module), uses_(count_uses(module)) {
    walk(module.body, [&](const Op& op) {
      if (op.name != "legacy.while" || op.regions.size() != 1) return;
      const Values& arguments = op.regions[0].arguments;
      for (size_t i = 0; i < arguments.size() && i + 1 < op.operands.size(); ++i) {
        loop_arguments_.emplace(op.operands[i + 1], arguments[i]);
      }
    });
  }

  std::optional<Values> translate(Op& op, Emitter& emitter) {
    if (!op.name.starts_with(kPrefix)) return std::nullopt;
    if (!op.regions.empty() && op.name != "legacy.while" && !op.name.starts_with("legacy.conditional_block"))
      fail("it takes no regions");
    std::vector<bool> used;
    for (const ValueId result : op.results) used.push_back(uses_[result] > 0);
    LegacyOp legacy(op, emitter, std::move(used));
    translations().find(op.name.substr(kPrefix.size()))->second(legacy);
    Values results = legacy.finish();
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_undefined(emitter, results[i])) retype_loop_arguments(op.results[i], module_.type(results[i]));
    }
    return results;
  }

 private:
  // A loop's body is translated before the loop is, and must see the true types of the values that enter it.
  void retype_loop_arguments(ValueId initial, const Type& type) {
    const auto [first, last] = loop_arguments_.equal_range(initial);
    for (auto entry = first; entry != last; ++entry) {
      module_.value(entry->second).type = type;
      retype_loop_arguments(entry->second, type);
    }
  }

  Module& module_;
  const std::vector<int> uses_;
  std::multimap<ValueId, ValueId> loop_arguments_;  // by the value that they start as
};

// An op may write a persistable variable back as it was, as quantisers do with their ranges. That is a
// weight.
void make_unchanged_states_parameters(Module& module) {
  std::map<ValueId, Op*> states;
  for (Op& op : module.body.ops) {
    if (op.is(OpKind::State) && takes_weight(op)) states[op.results[0]] = &op;
  }
  std::set<std::string> unchanged;
  for (const Op& op : module.body.ops) {
    const auto state = op.is(OpKind::SetState) ? states.find(op.operands[0]) : states.end();
    if (state == states.end() || state->second->attrs.string("name") != op.attrs.string("name")) continue;
    unchanged.insert(op.attrs.string("name"));
    state->second->name = "parameter";
    state->second->def = find_op("parameter");
    state->second->attrs = {{"name", op.attrs.at("name")}};
  }
  std::erase_if(module.body.ops, [&](const Op& op) {
    return op.is(OpKind::SetState) && unchanged.contains(op.attrs.string("name"));
  });
}

}  // namespace

void translate_legacy(Module& module, const PassContext& /*context*/) {
  bool has_legacy_ops = false;
  std::map<std::string, int> missing;
  walk(module.body, [&](const Op& op) {
    if (!op.name.starts_with(kPrefix)) return;
    has_legacy_ops = true;
    const std::string type = op.name.substr(kPrefix.size());
    if (!translations().contains(type)) ++missing[type];
  });
  refuse_missing_ops(module.source, missing);
  if (!has_legacy_ops) return;
  remove_dead_variables(module);
  pair_branches(module.body);
  Translator translator(module);
  rewrite_ops(module, [&](Op& op, Emitter& emitter) { return translator.translate(op, emitter); });
  make_unchanged_states_parameters(module);
  remove_dead_ops(module);
  // An op of ours among the legacy ones was checked against declared types, which may have been wrong.
  verify(module);
}

}  // namespace pirogue
