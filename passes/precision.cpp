#include "passes/precision.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/op_def.h"

namespace pirogue {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// Ops whose results are of about their operands' size. Any other, such as exp, sum or divide, may overflow or
// lose its meaning in 16 bits, and stays in f32.
bool keeps_range(const Op& op) {
  if (op.name == "multiply") return op.operands[0] != op.operands[1];
  const bool moves =
      op.def->has(kView) ||
      is_among(op.name, {"assign", "concat", "expand", "flip", "gather", "index_select", "pad", "pad3d",
                         "reshard", "roll", "slice", "strided_slice", "tile", "transpose", "where"});
  return moves || op.name.ends_with("_interp") ||
         is_among(op.name,
                  {"add",     "clip",    "gelu",    "hardsigmoid", "hardswish", "layer_norm", "leaky_relu",
                   "maximum", "mean",    "minimum", "pool2d",      "prelu",     "relu",       "relu6",
                   "scale",   "sigmoid", "silu",    "subtract",    "swish",     "tanh"});
}

class Converter {
 public:
  Converter(Module& module, DType half, const Strings& caches)
      : module_(module), half_(half), caches_(caches) {}

  // By value, since a region may use the casts of the blocks around it, but not leave its own to them.
  void convert(Block& block, const Emitter* outer, std::unordered_map<ValueId, ValueId> casts) {
    std::vector<Op> ops = std::exchange(block.ops, {});
    Emitter emitter = outer != nullptr ? Emitter(*outer, block) : Emitter(module_, block);
    for (Op& op : ops) {
      emitter.set_location(op.location);
      const bool at_load = is_computed_at_load(op);
      const bool in_half = !at_load && runs_in_half(op, emitter);
      const auto adapt = [&](ValueId& id, bool wants_half) {
        if (id == kNoValue || !(wants_half ? is_dense_f32(id) : lowered_.contains(id))) return;
        const auto [cast, is_new] = casts.try_emplace(id);
        if (is_new) cast->second = emitter.emit("cast", {id}, {{"dtype", wants_half ? half_ : DType::F32}});
        id = cast->second;
      };
      // A batch norm's terms stay in f32, in which `fuse` folds them into the weights before it.
      for (size_t i = 0; i < op.operands.size(); ++i)
        adapt(op.operands[i], in_half && (i == 0 || op.name != "batch_norm"));
      for (AttrOperand& given : op.attr_operands) adapt(given.value, false);
      for (Block& region : op.regions) convert(region, &emitter, casts);
      if (in_half) lower_results(op, emitter);
      if (at_load) note_loaded(op);
      emitter.keep(std::move(op));
    }
  }

 private:
  bool is_dense_f32(ValueId id) const {
    const Type& type = module_.type(id);
    return type.dtype == DType::F32 && type.kind == ValueKind::Dense;
  }

  // Work on weights stays in f32, so that they are rounded once, at the end.
  bool is_computed_at_load(const Op& op) const {
    if (op.def->has(kStructural)) return op.name == "parameter";
    const Values inputs = op.inputs();
    return std::all_of(inputs.begin(), inputs.end(), [&](ValueId id) { return loaded_.contains(id); });
  }

  void note_loaded(const Op& op) {
    loaded_.insert(op.results.begin(), op.results.end());
    const auto is_weight = [&](ValueId id) { return weights_.contains(id); };
    if (op.name == "parameter" || std::any_of(op.operands.begin(), op.operands.end(), is_weight))
      weights_.insert(op.results.begin(), op.results.end());
  }

  // False for a mask's -1e9 and an epsilon's 1e-12 in f16.
  bool fits(double number) const {
    constexpr double kLeastNormal = 0x1p-14, kLargest = 65504;
    const double size = std::fabs(number);
    if (half_ == DType::BF16) return size < 0x1p127;
    return size == 0 || (size >= kLeastNormal && size <= kLargest);
  }

  bool may_be_rounded(ValueId id, const Emitter& emitter) const {
    const std::optional<Tensor> constant = emitter.constant_value(id);
    if (!constant) return weights_.contains(id);
    const std::vector<double> numbers = to_doubles(*constant);
    return std::all_of(numbers.begin(), numbers.end(), [&](double number) { return fits(number); });
  }

  bool runs_in_half(const Op& op, const Emitter& emitter) const {
    if (op.name == "state" || op.name == "set_state")
      return std::find(caches_.begin(), caches_.end(), op.attrs.string("name")) != caches_.end();
    const auto is_other_kind = [&](ValueId id) {
      return id != kNoValue && module_.type(id).kind != ValueKind::Dense;
    };
    if (op.results.empty() || !is_dense_f32(op.results[0]) ||
        std::any_of(op.operands.begin(), op.operands.end(), is_other_kind)) {
      return false;
    }
    if (is_product(op) || op.name == "embedding") return true;
    if (op.name == "write_slice" || op.name == "batch_norm") return lowered_.contains(op.operands[0]);
    if (!keeps_range(op)) return false;
    if (op.name == "scale" &&
        !(op.attr_operands.empty() && fits(op.attrs.number("scale")) && fits(op.attrs.number("bias")))) {
      return false;
    }
    if (op.def->find_attr("pad_value") != nullptr &&
        !(op.attr_operands.empty() && fits(to_doubles(scalar_of(op.attrs.at("pad_value"), DType::F64))[0]))) {
      return false;
    }
    bool follows_half = false;
    for (const ValueId id : op.operands) {
      if (id != kNoValue && is_dense_f32(id) && !may_be_rounded(id, emitter)) return false;
      follows_half |= lowered_.contains(id);
    }
    return follows_half;
  }

  void lower_results(Op& op, const Emitter& emitter) {
    if (op.results.empty()) return;
    const std::vector<Type> inferred = op.name == "state" ? std::vector<Type>{{half_}} : emitter.check(op);
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (inferred[i].dtype != half_ || !is_dense_f32(op.results[i])) continue;
      module_.value(op.results[i]).type.dtype = half_;
      lowered_.insert(op.results[i]);
    }
  }

  Module& module_;
  DType half_;
  const Strings& caches_;
  std::unordered_set<ValueId> lowered_;  // f32 in the program as it was given
  std::unordered_set<ValueId> loaded_;   // computed from parameters and constants alone
  std::unordered_set<ValueId> weights_;  // those of them that depend on a parameter
};

}  // namespace

bool is_product(const Op& op) {
  return is_among(op.name, {"attention", "bmm", "conv2d", "conv2d_transpose", "depthwise_conv2d",
                            "depthwise_conv2d_transpose", "einsum", "matmul"});
}

Strings attention_caches(const Module& module) {
  std::unordered_map<ValueId, std::string> states;  // by the values that are a state, updated or viewed
  Strings caches;
  walk(module.body, [&](const Op& op) {
    if (op.name == "state" && module.type(op.results[0]).dtype == DType::F32) {
      states[op.results[0]] = op.attrs.string("name");
    } else if (op.name == "attention") {
      for (const ValueId id : {op.operands[1], op.operands[2]}) {
        if (states.contains(id)) caches.push_back(states[id]);
      }
    } else if ((op.name == "write_slice" || op.def->has(kView)) && states.contains(op.operands[0])) {
      states.emplace(op.results[0], states[op.operands[0]]);
    }
  });
  return caches;
}

void convert_precision(Module& module, DType half, const Strings& caches) {
  Converter(module, half, caches).convert(module.body, nullptr, {});
}

}  // namespace pirogue
