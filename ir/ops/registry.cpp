#include <algorithm>
#include <unordered_map>

#include "ir/ops/declare.h"

namespace pirogue {

// One line for each file in this folder that declares ops, in alphabetical order.
#define PIROGUE_OP_FAMILIES(FAMILY) \
  FAMILY(add_n)                     \
  FAMILY(anchors)                   \
  FAMILY(arithmetic)                \
  FAMILY(attention)                 \
  FAMILY(backward)                  \
  FAMILY(binary)                    \
  FAMILY(communication)             \
  FAMILY(complex)                   \
  FAMILY(composite)                 \
  FAMILY(concat)                    \
  FAMILY(constant)                  \
  FAMILY(conv)                      \
  FAMILY(counting)                  \
  FAMILY(decoder)                   \
  FAMILY(detection)                 \
  FAMILY(diagonal)                  \
  FAMILY(draws)                     \
  FAMILY(elementwise_chain)         \
  FAMILY(factorizations)            \
  FAMILY(frames)                    \
  FAMILY(fused)                     \
  FAMILY(fused_casts)               \
  FAMILY(gather)                    \
  FAMILY(generate)                  \
  FAMILY(graphs)                    \
  FAMILY(interpolate)               \
  FAMILY(linear_systems)            \
  FAMILY(list)                      \
  FAMILY(lod)                       \
  FAMILY(losses)                    \
  FAMILY(matmul)                    \
  FAMILY(matrices)                  \
  FAMILY(narrow)                    \
  FAMILY(normalize)                 \
  FAMILY(optimizers)                \
  FAMILY(ordering)                  \
  FAMILY(pad)                       \
  FAMILY(permute)                   \
  FAMILY(pool)                      \
  FAMILY(quantizers)                \
  FAMILY(rarer_layers)              \
  FAMILY(recurrent)                 \
  FAMILY(reduce)                    \
  FAMILY(repeat)                    \
  FAMILY(reshape)                   \
  FAMILY(resizing)                  \
  FAMILY(routing)                   \
  FAMILY(sampling)                  \
  FAMILY(scan)                      \
  FAMILY(scatter)                   \
  FAMILY(search)                    \
  FAMILY(selecting)                 \
  FAMILY(separable)                 \
  FAMILY(set_value)                 \
  FAMILY(slice)                     \
  FAMILY(special)                   \
  FAMILY(structural)                \
  FAMILY(training)                  \
  FAMILY(unary)                     \
  FAMILY(volumes)                   \
  /* end */

#define PIROGUE_DECLARE(family) void declare_##family##_ops(OpDefs& ops);
PIROGUE_OP_FAMILIES(PIROGUE_DECLARE)

namespace {

void add_implied_facts(OpDef& def) {
  if (def.has(kView)) {
    def.traits |= kNeverFails | kRearranges;
    def.in_half = InHalf::WithOperands;
  }
  if (def.has(kElementwise)) {
    def.traits |= kNeverFails;
    def.channels_last = ChannelsLast::WithAll;
  }
  if (def.has(kSumsProducts)) def.in_half = InHalf::Always;
}

}  // namespace

const std::vector<OpDef>& all_ops() {
  static const OpDefs sorted = [] {
    OpDefs ops;
#define PIROGUE_CALL(family) declare_##family##_ops(ops);
    PIROGUE_OP_FAMILIES(PIROGUE_CALL)
    std::for_each(ops.begin(), ops.end(), add_implied_facts);
    std::sort(ops.begin(), ops.end(), [](const OpDef& a, const OpDef& b) { return a.name < b.name; });
    return ops;
  }();
  return sorted;
}

const OpDef* find_op(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const OpDef*> index;
    for (const OpDef& op : all_ops()) index[op.name] = &op;
    return index;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace pirogue
