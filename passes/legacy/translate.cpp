// The pass `translate-legacy`: rewrites the ops of a ProgramDesc as those of PIR.
//
// Types are inferred afresh, since the declared ones are loose, and no rule reads a dim: `specialize` may yet
// give the inputs other sizes.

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
  remove_dead_ops(module);
  // An op of ours among the legacy ones was checked against declared types, which may have been wrong.
  verify(module);
}

}  // namespace pirogue
