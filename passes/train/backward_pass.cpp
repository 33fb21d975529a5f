#include "passes/train/backward_pass.h"

#include <algorithm>

#include "ir/gradients/gradients.h"

namespace pirogue {
namespace {

// One term of a value's gradient.
struct Contribution {
  Term term;
  // If it is zero but for a stretch of one dim: that part, the dim, and where the stretch begins.
  Term part;
  int axis = 0;
  int64_t begin = 0;
};

class BackwardPass {
 public:
  BackwardPass(Emitter& emitter, std::unordered_set<ValueId> active)
      : emitter_(emitter), module_(emitter.module()), active_(std::move(active)) {}

  void add(ValueId value, Term gradient) {
    if (!gradient || !active_.contains(value)) return;
    Contribution contribution{gradient.cast(module_.type(value).dtype)};
    if (const Op* pad = emitter_.last_op();
        pad != nullptr && pad->name == "pad" && pad->results[0] == contribution.term.id())
      note_stretch(*pad, contribution);
    contributions_[value].push_back(contribution);
  }

  // It may only broadcast to the value's shape.
  Term total(ValueId value) {
    const auto found = contributions_.find(value);
    if (found == contributions_.end()) return {};
    std::vector<Contribution>& all = found->second;
    if (all.size() > 1) {
      Term sum = joined(all, module_.type(value).shape);
      for (size_t i = 0; !sum && i + 1 < all.size(); ++i) all[i + 1].term = all[i].term + all[i + 1].term;
      all = {{sum ? sum : all.back().term}};
    }
    return all[0].term;
  }

  Term whole_total(ValueId value) {
    const Term gradient = total(value);
    return gradient ? gradient.expanded(module_.type(value).shape) : gradient;
  }

  void pass_through(const Op& op) {
    const auto has_gradient = [&](ValueId id) { return contributions_.contains(id); };
    Values read = values_read_by(op);
    std::erase_if(read, [&](ValueId id) { return !active_.contains(id); });
    if (read.empty() || op.def->has(kStopsGradient) ||
        std::none_of(op.results.begin(), op.results.end(), has_gradient))
      return;
    emitter_.set_location(op.location);
    located(op.location, op.name, [&] {
      require_differentiable(op, read);
      Terms of_results;
      for (const ValueId id : op.results)
        of_results.push_back(op.def->has(kElementwise) ? total(id) : whole_total(id));
      if (!op.regions.empty()) {
        std::sort(read.begin(), read.end());
        read.erase(std::unique(read.begin(), read.end()), read.end());
        return add_all(read, control_flow_gradients(emitter_, op, of_results, read));
      }
      const bool prefers_rule = op.def->has(kExpandsAfterGradient);
      if (prefers_rule && apply_rule(op, of_results)) return;
      if (pass_through_form(op, op.def->expand, of_results) ||
          pass_through_form(op, op.def->differentiable_form, of_results))
        return;
      if (prefers_rule || !apply_rule(op, of_results))
        fail("it has no gradient; put a `stop_gradient` after it");
    });
  }

 private:
  static void note_stretch(const Op& pad, Contribution& contribution) {
    const Ints& paddings = pad.attrs.ints("paddings");
    int padded = 0;
    for (int dim = 0; dim < contribution.term.rank(); ++dim) {
      if (paddings[2 * dim] < 0 || paddings[2 * dim + 1] < 0) return;
      if (paddings[2 * dim] + paddings[2 * dim + 1] == 0) continue;
      ++padded;
      contribution.axis = dim;
      contribution.begin = paddings[2 * dim];
    }
    if (padded == 1) contribution.part = {contribution.term.emitter(), pad.operands[0]};
  }

  // The slices that a value was cut into have gradients that need no adding up, only joining.
  static Term joined(std::vector<Contribution> all, const Shape& shape) {
    std::ranges::sort(all, {}, &Contribution::begin);
    Terms parts;
    int64_t end = 0;
    for (const Contribution& one : all) {
      if (!one.part || one.axis != all[0].axis || one.begin != end || one.term.shape() != shape) return {};
      end += parts.emplace_back(one.part).shape()[one.axis];
    }
    return end == shape[all[0].axis] ? of_all("concat", parts, {{"axis", all[0].axis}}) : Term();
  }

  void require_differentiable(const Op& op, const Values& active_reads) const {
    for (const AttrOperand& given : op.attr_operands) {
      if (active_.contains(given.value)) fail("it has no gradient by its attribute '{}'", given.name);
    }
    Values values = active_reads;
    std::ranges::copy_if(op.results, std::back_inserter(values),
                         [&](ValueId id) { return contributions_.contains(id); });
    for (const ValueId id : values) {
      const Type& type = module_.type(id);
      if (!type.is_static() || is_complex(type.dtype))
        fail("no gradient can pass %{}, which is {}: it needs real numbers, and a shape that no data decides",
             module_.value(id).name, to_string(type));
    }
  }

  void add_all(const Values& values, const Terms& gradients) {
    for (size_t i = 0; i < values.size(); ++i) add(values[i], gradients[i]);
  }

  bool apply_rule(const Op& op, const Terms& of_results) {
    if (op.def->gradient == nullptr) return false;
    const Terms found = op.def->gradient({op, signature_of(module_, op), terms_of(emitter_, op.operands),
                                          terms_of(emitter_, op.results), of_results});
    for (size_t i = 0; i < std::min(found.size(), op.operands.size()); ++i) {
      if (!found[i] || !active_.contains(op.operands[i])) continue;
      const Shape &own = module_.type(op.operands[i]).shape, &result = module_.type(op.results[0]).shape;
      const bool is_broadcast = op.def->has(kElementwise) && own != result;
      add(op.operands[i], is_broadcast ? found[i].expanded(result).summed_to(own) : found[i]);
    }
    return !found.empty();
  }

  // The op stays as it is, and its form is computed beside it, as far as the gradients need that.
  bool pass_through_form(const Op& op, decltype(OpDef::expand) write, const Terms& of_results) {
    if (write == nullptr || !op.attr_operands.empty()) return false;
    Block form;
    Emitter writer(emitter_, form);
    const Values results = write(writer, signature_of(module_, op), op.operands);
    if (results.empty()) return false;
    std::vector<std::pair<ValueId, Term>> seeds;
    for (size_t i = 0; i < of_results.size(); ++i) seeds.emplace_back(results[i], of_results[i]);
    for (const Op& part : form.ops) emitter_.keep(part);
    Values sources;
    for (const ValueId id : op.operands) {
      if (active_.contains(id) && std::ranges::find(sources, id) == sources.end()) sources.push_back(id);
    }
    add_all(sources, emit_gradients(emitter_, pointers_to(form.ops), seeds, sources));
    return true;
  }

  Emitter& emitter_;
  Module& module_;
  std::unordered_set<ValueId> active_;
  std::unordered_map<ValueId, std::vector<Contribution>> contributions_;
};

}  // namespace

std::vector<const Op*> pointers_to(const std::vector<Op>& ops) {
  std::vector<const Op*> pointers;
  for (const Op& op : ops) pointers.push_back(&op);
  return pointers;
}

std::unordered_set<ValueId> values_depending_on(const Module& module, std::span<const Op* const> ops,
                                                const Values& sources) {
  std::unordered_set<ValueId> active(sources.begin(), sources.end());
  for (const Op* op : ops) {
    const Values read = values_read_by(*op);
    if (op->def->has(kStopsGradient) ||
        std::ranges::none_of(read, [&](ValueId id) { return active.contains(id); }))
      continue;
    for (const ValueId id : op->results) {
      if (is_float(module.type(id).dtype) || is_complex(module.type(id).dtype)) active.insert(id);
    }
  }
  return active;
}

Terms emit_gradients(Emitter& emitter, std::span<const Op* const> ops,
                     const std::vector<std::pair<ValueId, Term>>& seeds, const Values& sources) {
  BackwardPass pass(emitter, values_depending_on(emitter.module(), ops, sources));
  for (const auto& [value, gradient] : seeds) pass.add(value, gradient);
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) pass.pass_through(**op);
  Terms gradients;
  for (const ValueId id : sources) gradients.push_back(pass.whole_total(id));
  return gradients;
}

}  // namespace pirogue
