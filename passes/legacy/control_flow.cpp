// Loops, branches and tensor arrays. frontend/paddle/legacy_reader.cpp says what form the reader gives them.

#include <algorithm>

#include "ir/importing.h"
#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

void translate_while(LegacyOp& op) {
  if (op.op().regions.size() != 1) fail("it needs one region, not {}", op.op().regions.size());
  op.give("Out", emit_while(op.emitter(), op.input("Condition"), op.inputs("Out"),
                            reopen(std::move(op.op().regions[0])), op.used()));
}

// It has no `else` unless pair_branches gave it one; its variables then keep their earlier values.
void translate_conditional_block(LegacyOp& op) {
  std::vector<Block>& regions = op.op().regions;
  if (regions.empty() || regions.size() > 2) fail("it needs one region or two, not {}", regions.size());
  if (!op.flag("is_scalar_condition", false))
    fail("Pirogue lacks the form of it whose condition is no scalar");
  const Values earlier = op.inputs("Out");
  OpenRegion otherwise = regions.size() == 2 ? reopen(std::move(regions[1])) : OpenRegion{{}, earlier};
  op.give("Out", emit_if(op.emitter(), op.input("Cond"), reopen(std::move(regions[0])), std::move(otherwise),
                         op.used()));
}

bool is_lone_branch(const Op& op) {
  return op.name.starts_with("legacy.conditional_block") && op.regions.size() == 1 &&
         op.operands.size() == op.results.size() + 1 && !op.regions[0].ops.empty() &&
         op.regions[0].ops.back().name == "yield" &&
         op.regions[0].ops.back().operands.size() == op.results.size();
}

bool is_unary(const Op& op, std::string_view name, ValueId operand) {
  return op.name == name && op.operands == Values{operand} && op.results.size() == 1;
}

bool reads_any(const Op& op, const Values& values) {
  const Values read = values_read_by(op);
  return std::find_first_of(read.begin(), read.end(), values.begin(), values.end()) != read.end();
}

// Paddle writes `cond(c, ...)` as conditional_block(c), logical_not(c), conditional_block(not c).
bool starts_pair(const std::vector<Op>& ops, size_t first) {
  if (first + 2 >= ops.size() || !is_lone_branch(ops[first]) || !is_lone_branch(ops[first + 2])) return false;
  const Op& negation = ops[first + 1];
  const auto reads_first = [&](const Op& inner) { return reads_any(inner, ops[first].results); };
  const std::vector<Op>& second = ops[first + 2].regions[0].ops;
  return is_unary(negation, "legacy.logical_not", ops[first].operands[0]) &&
         ops[first + 2].operands[0] == negation.results[0] &&
         std::none_of(second.begin(), second.end(), reads_first);
}

// What `value` is after the paired op took its branch `side`, if it is one of the op's results.
std::optional<ValueId> yielded_for(const Op& pair, int side, ValueId value) {
  const auto found = std::find(pair.results.begin(), pair.results.end(), value);
  if (found == pair.results.end()) return std::nullopt;
  return pair.regions[side].ops.back().operands[found - pair.results.begin()];
}

void add_result(Op& pair, ValueId result, ValueId if_true, ValueId if_false) {
  pair.results.push_back(result);
  pair.regions[0].ops.back().operands.push_back(if_true);
  pair.regions[1].ops.back().operands.push_back(if_false);
}

// Moves the region of `second` into `first`, as its `else`.
void absorb_branch(Op& first, Op second) {
  const Values second_yields = second.regions[0].ops.back().operands;
  first.regions.push_back(std::move(second.regions[0]));
  first.regions[1].ops.back().operands.assign(first.operands.begin() + 1, first.operands.end());
  first.operands.resize(1);
  for (size_t i = 0; i < second.results.size(); ++i) {
    const ValueId earlier = second.operands[i + 1];
    add_result(first, second.results[i], yielded_for(first, 0, earlier).value_or(earlier), second_yields[i]);
  }
}

// select_input(if_false, if_true, cast(c)) becomes one more result of the pair.
bool absorb_selection(Op& pair, const Op& op, const Values& masks) {
  if (op.name != "legacy.select_input" || op.operands.size() != 3 || op.results.size() != 1) return false;
  const Attribute* slots = op.attrs.find("input_slots");
  const bool mask_first = slots != nullptr && *slots == Strings{"Mask", "X", "X"};
  const ValueId mask = op.operands[mask_first ? 0 : 2];
  const std::optional<ValueId> if_false = yielded_for(pair, 1, op.operands[mask_first ? 1 : 0]);
  const std::optional<ValueId> if_true = yielded_for(pair, 0, op.operands[mask_first ? 2 : 1]);
  if (!if_false || !if_true || std::find(masks.begin(), masks.end(), mask) == masks.end()) return false;
  add_result(pair, op.results[0], *if_true, *if_false);
  return true;
}

void pair_at(std::vector<Op>& ops, size_t first) {
  absorb_branch(ops[first], std::move(ops[first + 2]));
  ops.erase(ops.begin() + first + 2);
  Op& pair = ops[first];
  Values masks;
  for (size_t i = first + 2; i < ops.size();) {
    if (is_unary(ops[i], "legacy.cast", pair.operands[0])) masks.push_back(ops[i].results[0]);
    if (absorb_selection(pair, ops[i], masks)) {
      ops.erase(ops.begin() + i);
    } else {
      ++i;
    }
  }
  pair.attrs.set("input_slots", Strings{"Cond"});
  pair.attrs.set("output_slots", Strings(pair.results.size(), "Out"));
}

}  // namespace

// Apart, each branch would need placeholders for the other's results, and their shapes would be dynamic.
void pair_branches(Block& block) {
  for (size_t i = 0; i < block.ops.size(); ++i) {
    if (starts_pair(block.ops, i)) pair_at(block.ops, i);
    for (Block& region : block.ops[i].regions) pair_branches(region);
  }
}

void add_control_translations(Translations& translations) {
  translations["while"] = translate_while;
  translations["conditional_block"] = translations["conditional_block_infer"] = translate_conditional_block;
  translations["select_input"] = [](LegacyOp& op) {
    op.give("Out", emit_choice(op.emitter(), op.input("Mask"), op.inputs("X")));
  };
  // In SSA form a copy is the value itself.
  for (const char* name : {"assign", "share_data", "memcpy", "memcpy_h2d", "memcpy_d2h"}) {
    translations[name] = [](LegacyOp& op) { op.give("Out", op.input("X")); };
  }
  translations["assert"] = [](LegacyOp& op) {
    op.inputs("Data");  // only for Paddle to print
    op.emit("assert", {op.input("Cond")});
  };
  translations["print"] = [](LegacyOp& op) { op.give("Out", op.input("In")); };
}

}  // namespace pirogue
