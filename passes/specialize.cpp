// Gives every value the type that it has for the given inputs. Shapes are often computed by ops, so
// inference, the folding of small values and the expansion of composite ops go together, op by op.

#include <unordered_set>

#include "ir/control_flow.h"
#include "ir/host_tensor.h"
#include "ir/inference.h"
#include "ir/ops/sliding.h"
#include "passes/expansion.h"
#include "passes/fold.h"
#include "passes/pass.h"
#include "passes/random_keys.h"
#include "passes/train/differentiate.h"

namespace pirogue {
namespace {

constexpr int64_t kLargestShapeValue = 64;  // elements
// A loop that goes round again repeats the loops inside it, so the turns can double with each level.
constexpr int kMostLoopTurns = 20000;

// With no offsets given, the rows are one sequence.
Lod single_sequence(int64_t levels, int64_t rows) {
  Lod lod(levels, {0, 1});
  lod.back().back() = rows;
  return lod;
}

class Specializer {
 public:
  Specializer(Module& module, const PassContext& context)
      : module_(module), context_(context), takes_gradients_(has_gradients_to_take(module)) {
    walk(module.body, [&](const Op& op) {
      if (op.is(OpKind::Grad)) varied_.insert(op.operands.begin() + 1, op.operands.end());
    });
  }

  // Notes the dims that the program states where inference leaves them dynamic. They still hold afterwards.
  void keep_stated_dims() {
    walk(module_.body, [&](const Op& op) {
      if (op.def->infer == nullptr) return;
      Signature signature = signature_of(module_, op);
      signature.results.clear();
      const std::vector<Type> inferred = infer_results(signature);
      // An attribute that has become constant since the op was made may have changed its results.
      for (size_t i = 0; i < std::min(inferred.size(), op.results.size()); ++i) {
        Shape stated = module_.type(op.results[i]).shape;
        if (inferred[i].kind == ValueKind::List || stated == inferred[i].shape ||
            stated.size() != inferred[i].shape.size())
          continue;
        for (size_t dim = 0; dim < stated.size(); ++dim) {
          if (inferred[i].shape[dim] != kDynamic) stated[dim] = kDynamic;
        }
        stated_[op.results[i]] = std::move(stated);
      }
    });
  }

  void run(Block& block, const Emitter* outer) {
    std::vector<Op> ops = std::move(block.ops);
    block.ops.clear();
    block.ops.reserve(ops.size());
    Emitter emitter = outer != nullptr ? Emitter(*outer, block) : Emitter(module_, block);
    for (Op& op : ops)
      outer != nullptr || sized_.empty() ? add(std::move(op), emitter)
                                         : add_naming_inputs(std::move(op), emitter);
  }

 private:
  // An op that suits the declared types, and fails now, does so for the sizes of the inputs that it follows
  // from.
  void add_naming_inputs(Op&& op, Emitter& emitter) {
    uint64_t sources = 0;
    for (const ValueId id : op.regions.empty() ? op.inputs() : values_read_by(op))
      sources |= id >= 0 && id < std::ssize(sources_) ? sources_[id] : 0;
    for (const ValueId id : op.results) sources_[id] |= sources;
    try {
      add(std::move(op), emitter);
    } catch (const Error& error) {
      std::string inputs;
      for (size_t i = 0; i < sized_.size(); ++i) {
        if ((sources >> i % 64 & 1) != 0) inputs += (inputs.empty() ? "" : ", and ") + sized_[i];
      }
      if (inputs.empty()) throw;
      throw Error(error.kind(), fmt::format("{}, when {}", cause_of(error), inputs), error.location());
    }
  }

  void add(Op&& op, Emitter& emitter) {
    if (op.is(OpKind::Parameter)) return emitter.keep(std::move(op));
    if (op.is(OpKind::Data)) located(op.location, "", [&] { bind_input(op); });
    if (op.is(OpKind::State)) states_[op.attrs.string("name")] = op.results[0];
    if (op.is(OpKind::SetState)) located(op.location, "", [&] { check_state_update(op); });
    if (op.is(OpKind::If) && inline_known_branch(op, emitter)) return;
    if (op.is(OpKind::While) && skip_idle_loop(op, emitter)) return;
    if (op.is(OpKind::While)) {
      specialize_loop(op, emitter);
    } else {
      for (Block& region : op.regions) run(region, &emitter);
    }
    if (op.def->infer != nullptr || !op.regions.empty()) set_types(op, emitter.check(op));
    if (op.def->has(kNeedsPixels))
      located(op.location, op.name, [&] { require_pixels(signature_of(module_, op)); });
    if ((!is_varied(op) && try_fold(op, emitter, context_.evaluate, kLargestShapeValue)) ||
        expand(op, emitter))
      return;
    emitter.keep(std::move(op));
  }

  // Whether it makes floats of a value that a gradient is taken by. To fold it would cut that dependence.
  bool is_varied(const Op& op) const {
    if (!takes_gradients_) return false;
    const Values inputs = op.inputs();
    if (std::none_of(inputs.begin(), inputs.end(), [&](ValueId id) { return varied_.contains(id); }))
      return false;
    return std::any_of(op.results.begin(), op.results.end(),
                       [&](ValueId id) { return is_float(module_.type(id).dtype); });
  }

  void set_types(const Op& op, std::vector<Type> types) {
    if (types.size() != op.results.size()) {
      fail_at(op.location, "{}: for these inputs it has {} results, not {}", op.name, types.size(),
              op.results.size());
    }
    for (size_t i = 0; i < types.size(); ++i) {
      module_.value(op.results[i]).type = std::move(types[i]);
      located(op.location, op.name, [&] { apply_stated_dims(op.results[i]); });
      check_annotation(op, op.results[i]);
    }
  }

  void check_annotation(const Op& op, ValueId id) const {
    const Value& value = module_.value(id);
    if (value.sharding) located(op.location, op.name, [&] { check_sharding(*value.sharding, value.type); });
  }

  void apply_stated_dims(ValueId id) {
    const auto stated = stated_.find(id);
    if (stated == stated_.end()) return;
    Shape& shape = module_.value(id).type.shape;
    if (!compatible(shape, stated->second)) {
      fail("for these inputs its result has the shape {}, not {}", shape_string(shape),
           shape_string(stated->second));
    }
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == kDynamic) shape[dim] = stated->second[dim];
    }
  }

  void bind_input(Op& op) {
    const std::string name = op.attrs.string("name");
    const auto given = context_.inputs.find(name);
    if (given == context_.inputs.end()) return;
    Type type = given->second;
    Type& declared = module_.value(op.results[0]).type;
    const bool same_but_sizes =
        type.dtype == declared.dtype && type.kind == declared.kind && type.rank() == declared.rank();
    if (!compatible(type, declared) && !(op.attrs.flag("flexible") && same_but_sizes)) {
      fail("the input '{}' must be {}, but is {}", name, to_string(declared), to_string(type));
    }
    check_type(type);
    const int64_t levels = op.attrs.integer("lod_level");
    if (levels > 0 && type.lod.empty() && type.is_static() && type.rank() > 0) {
      type.lod = single_sequence(levels, type.shape[0]);
    }
    if (declared.shape != type.shape) {
      sources_.resize(module_.values.size());
      sources_[op.results[0]] = uint64_t{1} << sized_.size() % 64;
      sized_.push_back(fmt::format("the input '{}' is {}", name, to_string(type)));
    }
    declared = type;
    op.attrs.set("flexible", false);  // its sizes are about to be folded into other ops
  }

  void check_state_update(const Op& op) const {
    const std::string& name = op.attrs.string("name");
    check_new_state(name, module_.type(states_.at(name)), module_.type(op.operands[0]));
  }

  // The other branch may not even have types for these inputs.
  bool inline_known_branch(Op& op, Emitter& emitter) {
    const std::optional<Tensor> condition = emitter.constant_value(op.operands[0]);
    if (!condition || condition->size() != 1) return false;
    std::vector<Op>& ops = op.regions[to_ints(*condition)[0] != 0 ? 0 : 1].ops;
    const Values yielded = ops.back().operands;
    ops.pop_back();
    for (Op& inner : ops) add(std::move(inner), emitter);
    for (size_t i = 0; i < yielded.size(); ++i) {
      add(forwarding_op("assign", yielded[i], op.results[i], op.location), emitter);
    }
    return true;
  }

  bool skip_idle_loop(const Op& op, Emitter& emitter) {
    const std::optional<Tensor> condition = emitter.constant_value(op.operands[0]);
    if (!condition || condition->size() != 1 || to_ints(*condition)[0] != 0) return false;
    for (size_t i = 0; i < op.results.size(); ++i) {
      add(forwarding_op("assign", op.operands[i + 1], op.results[i], op.location), emitter);
    }
    return true;
  }

  // A carried value starts with its first type; a dim that the body changes becomes dynamic.
  void specialize_loop(Op& op, const Emitter& emitter) {
    const Block original = op.regions[0];
    for (size_t i = 0; i < original.arguments.size(); ++i) {
      module_.value(original.arguments[i]).type = module_.type(op.operands[i + 1]);
    }
    for (bool changed = true; changed;) {
      if (++loop_turns_ > kMostLoopTurns)
        fail_at(op.location,
                "while: the loops are too many or too deeply nested for their types to be found");
      for (const ValueId id : original.arguments) check_annotation(op, id);
      op.regions[0] = original;
      run(op.regions[0], &emitter);
      const std::vector<Type> joined =
          located(op.location, op.name, [&] { return infer_control_flow(module_, op); });
      changed = false;
      for (size_t i = 0; i < joined.size(); ++i) {
        Type& type = module_.value(original.arguments[i]).type;
        changed |= type != joined[i];
        type = joined[i];
      }
    }
  }

  bool expand(const Op& op, Emitter& emitter) {
    const bool only_stops = op.def->has(kStopsGradient) && op.def->has(kExpandsAfterGradient);
    const auto is_static = [&](ValueId id) {
      return id == kNoValue || only_stops || module_.type(id).is_static();
    };
    const bool waits = op.def->has(kExpandsLate) || (takes_gradients_ && op.def->has(kExpandsAfterGradient));
    if (op.def->expand == nullptr || waits || !op.attr_operands.empty() ||
        !std::all_of(op.operands.begin(), op.operands.end(), is_static)) {
      return false;
    }
    std::optional<std::vector<Op>> parts = replacement_for(op, emitter, [&](Emitter& inner) {
      return op.def->expand(inner, signature_of(module_, op), op.operands);
    });
    if (!parts) return false;
    for (Op& part : *parts) add(std::move(part), emitter);
    return true;
  }

  Module& module_;
  const PassContext& context_;
  bool takes_gradients_;
  std::unordered_set<ValueId> varied_;
  std::unordered_map<ValueId, Shape> stated_;
  std::map<std::string, ValueId> states_;
  int loop_turns_ = 0;
  Strings sized_;                  // the inputs whose sizes were open, in words
  std::vector<uint64_t> sources_;  // by value, a bit for each of those that it follows from
};

}  // namespace

void specialize(Module& module, const PassContext& context) {
  add_random_keys(module);  // before a branch is dropped, so that every executable counts the runs
  const std::vector<const Op*> inputs = ops_of(module, OpKind::Data);
  // Dims that were stated for the declared inputs need not hold for others.
  const bool is_flexible =
      std::any_of(inputs.begin(), inputs.end(), [](const Op* op) { return op->attrs.flag("flexible"); });
  Specializer specializer(module, context);
  if (!is_flexible) specializer.keep_stated_dims();
  specializer.run(module.body, nullptr);
  remove_dead_ops(module);
}

}  // namespace pirogue
