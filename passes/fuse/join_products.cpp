// The joined products keep their own weights, so an executable for many rows, which joins nothing, shares
// them.

#include <algorithm>
#include <set>

#include "ir/ops/decoder.h"
#include "ir/ops/fused.h"
#include "ir/ops/support.h"
#include "passes/fuse/dataflow.h"
#include "passes/fuse/decoder.h"
#include "passes/fuse/support.h"

namespace pirogue {
namespace {

ValueId operand_or_none(const Op& op, size_t index) {
  return index < op.operands.size() ? op.operands[index] : kNoValue;
}

class ProductJoiner {
 public:
  ProductJoiner(const Target& target, const std::vector<bool>& at_load, const Dataflow& flow,
                BlockWriter& writer)
      : target_(target), at_load_(at_load), flow_(flow), writer_(writer) {}

  void run(const std::vector<Op>& ops) {
    // By the input's source and its rows, and by how the weights lie.
    std::map<std::tuple<ValueId, int64_t, std::string, int64_t>, std::vector<const Op*>> by_input;
    for (const Op& op : ops) {
      if (can_join(op))
        by_input[{flow_.source(op.operands[kInput]), flow_.type(op.results[0]).shape[0],
                  op.attrs.string("format"), op.attrs.integer("lead")}]
            .push_back(&op);
    }
    // A joined op stands where its first product did, so the others' weights must be made before.
    const auto is_at_load = [&](const Op& op) { return !op.results.empty() && at_load_[op.results[0]]; };
    for (const Op& op : ops) {
      if (!by_input.empty() && is_at_load(op)) writer_.keep(op);
    }
    for (const auto& [input, products] : by_input) add_groups(products);
    for (const Op& op : ops) {
      if (groups_.contains(&op)) emit(groups_.at(&op));
      if (!replaced_.contains(&op) && (by_input.empty() || !is_at_load(op))) writer_.keep(op);
    }
  }

 private:
  struct Group {
    std::vector<const Op*> products;  // only the first may have an activation
    ValueId x = kNoValue;
    const Op* norm = nullptr;
    const Op* gate = nullptr;  // the op that multiplies the two products
  };

  static bool is_activated(const Op* product) { return product->attrs.string("activation") != "none"; }
  bool is_loaded(ValueId id) const { return id == kNoValue || at_load_[id]; }

  bool can_join(const Op& op) const {
    // Shorter columns would leave most of a kernel's lanes idle, and much longer ones most of the device.
    constexpr int64_t kLeastDepth = 64, kMostDepthPerColumn = 64;
    if (op.name != "fused_matmul" || at_load_[op.results[0]] ||
        (op.attrs.integer("panel_width") == 0 && !op.attrs.flag("transposed")))
      return false;
    const Shape& x = flow_.type(op.operands[kInput]).shape;
    return x[0] <= target_.joined_rows && x[1] >= kLeastDepth &&
           x[1] <= kMostDepthPerColumn * op.attrs.integer("columns") && is_loaded(op.operands[kWeights]) &&
           is_loaded(operand_or_none(op, kBias)) && operand_or_none(op, kResidual) == kNoValue &&
           operand_or_none(op, kScale) == kNoValue;
  }

  void add_groups(const std::vector<const Op*>& products) {
    for (size_t next = 0; next < products.size();) {
      const Op* first = products[next];
      Group group{.x = first->operands[kInput]};
      for (; next < products.size() && group.products.size() < kMostJoinedProducts; ++next) {
        if (is_activated(products[next]) && !group.products.empty() && is_activated(group.products[0])) break;
        group.products.insert(is_activated(products[next]) ? group.products.begin() : group.products.end(),
                              products[next]);
      }
      group.norm = norm_before(group);
      group.gate = gate_after(group);
      if (group.products.size() == 1 && group.norm == nullptr) continue;
      replaced_.insert(group.products.begin(), group.products.end());
      replaced_.insert(group.gate);
      groups_.emplace(first, std::move(group));
    }
  }

  const Op* norm_before(const Group& group) const {
    const ValueId source = flow_.source(group.x);
    const Type& type = flow_.type(source);
    const Op* norm = flow_.maker(source, "fused_rms_norm");
    if (const Op* layer = flow_.maker(source, "layer_norm");
        layer != nullptr && layer->results[0] == source &&
        wrap_axis(layer->attrs.integer("begin_norm_axis"), type.rank()) == type.rank() - 1 &&
        flow_.uses(layer->results[1]) + flow_.uses(layer->results[2]) == 0) {
      norm = layer;
    }
    const std::optional<std::vector<const Op*>> readers = flow_.readers(source);
    const bool fits = norm != nullptr && readers && readers->size() == group.products.size() &&
                      type.shape.back() == flow_.type(group.x).shape[1] &&
                      type.byte_size() <= target_.joined_norm_bytes && is_loaded(operand_or_none(*norm, 1)) &&
                      is_loaded(operand_or_none(*norm, 2));
    return fits ? norm : nullptr;
  }

  const Op* gate_after(const Group& group) const {
    if (group.products.size() != 2) return nullptr;
    const Type& type = flow_.type(group.products[0]->results[0]);
    const auto readers = flow_.readers(group.products[0]->results[0]);
    if (!readers || readers->size() != 1 || readers != flow_.readers(group.products[1]->results[0]))
      return nullptr;
    const Op* gate = readers->front();
    const bool fits =
        gate->def->fuses_as == FusesAs::Product && type == flow_.type(group.products[1]->results[0]) &&
        flow_.type(gate->results[0]).size() == type.size() && flow_.type(gate->results[0]).lod.empty();
    return fits ? gate : nullptr;
  }

  void emit(const Group& group) {
    const Op& first = *group.products[0];
    writer_.set_location(first.location);
    Attrs attrs = {{"gated", group.gate != nullptr}};
    for (const char* name : {"activation", "alpha", "beta"}) attrs.set(name, first.attrs.at(name));
    for (const AttrDef& attr : matrix_attrs()) attrs.set(attr.name, first.attrs.at(attr.name));

    Values operands = {group.x, kNoValue, kNoValue};
    if (const Op* norm = group.norm) {
      attrs.set("norm", norm->name == "layer_norm" ? "layer" : "rms");
      attrs.set("epsilon", norm->attrs.at("epsilon"));
      operands[kJoinedInput] = reshape_to(writer_, norm->operands[0], flow_.type(group.x).shape);
      for (const int term : {kNormScale, kNormBias}) {
        const ValueId given = operand_or_none(*norm, term);
        if (given != kNoValue)
          operands[term] = writer_.as_f32(reshape_to(writer_, given, {flow_.type(given).size()}));
      }
    }
    Values results;
    Ints columns;

    for (const Op* product : group.products) {
      operands.insert(operands.end(), {product->operands[kWeights], operand_or_none(*product, kBias)});
      results.push_back(product->results[0]);
      columns.push_back(product->attrs.integer("columns"));
    }
    attrs.set("columns", columns);
    if (group.gate == nullptr) return writer_.define(results, "fused_products", operands, attrs);
    // The views between the products and the gate are now dead.
    writer_.define(group.gate->results, "reshape", {writer_.emit("fused_products", operands, attrs)},
                   {{"shape", flow_.type(group.gate->results[0]).shape}});
  }

  const Target& target_;
  const std::vector<bool>& at_load_;
  const Dataflow& flow_;
  BlockWriter& writer_;
  std::map<const Op*, Group> groups_;  // by the product that comes first in the block
  std::set<const Op*> replaced_;
};

}  // namespace

void join_products(Module& module, const Target& target) {
  const std::vector<bool> at_load = find_load_time_values(module);
  rewrite_blocks(module, [&](const std::vector<Op>& ops, const Dataflow& flow, BlockWriter& writer) {
    ProductJoiner(target, at_load, flow, writer).run(ops);
  });
}

}  // namespace pirogue
