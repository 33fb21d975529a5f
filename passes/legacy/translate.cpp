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
    add_control_translations(table);
    return table;
  }();
  return all;
}

// Paddle's optimisers fold other ops into these attributes. An exported model has them all off.
void refuse_fusions(const Op& op) {
  const Attribute off[] = {false, "", Ints{}};
  for (const std::string_view name :
       split_words("fuse_relu fuse_brelu fuse_activation fuse_residual_connection fuse_with_relu "
                   "fuse_relu_before_depthwise_conv fused_reshape_X fused_reshape_Y fused_reshape_Out "
                   "fused_transpose_X fused_transpose_Y fused_transpose_Out padding_weights")) {
    const Attribute* value = op.attrs.find(name);
    if (value != nullptr && std::find(std::begin(off), std::end(off), *value) == std::end(off)) {
      fail("{} = {} is the work of Paddle's optimiser; use the model as it was exported", name,
           to_string(*value));
    }
  }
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
    refuse_fusions(op);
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
