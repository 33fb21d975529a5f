#include "passes/random_keys.h"

#include <algorithm>
#include <utility>

#include "ir/emitter.h"
#include "ir/op_def.h"
#include "ir/states.h"

namespace pirogue {
namespace {

// Keys count up by one. Multiplied by this odd number, neighbours end up further apart than any count
// reaches.
constexpr uint64_t kKeySpacing = 0x9e3779b97f4a7c15;
// Another, so that the keys of seeds and the keys of loops do not meet.
constexpr uint64_t kSeedSpacing = 0xd1342543de82ef95;

bool has_op_that_wants_key(const Block& block) {
  bool found = false;
  walk(block, [&](const Op& op) { found |= wants_random_key(op); });
  return found;
}

ValueId next_key(Emitter& emitter, ValueId key) {
  return emitter.emit("add", {key, emitter.scalar(1, DType::I64)});
}

void hand_out_key(Module& module, Block& block, ValueId key);

// The loop carries a key of its own.
void hand_key_to_loop(Op& loop, ValueId key, Emitter& emitter) {
  Module& module = emitter.module();
  const ValueId spacing = emitter.scalar(static_cast<int64_t>(kKeySpacing), DType::I64);
  loop.operands.push_back(emitter.emit("multiply", {key, spacing}));
  loop.results.push_back(module.add_value(module.type(key)));
  Block& body = loop.regions[0];
  const ValueId carried = body.arguments.emplace_back(module.add_value(module.type(key)));
  hand_out_key(module, body, carried);
  Op yield = std::move(body.ops.back());
  body.ops.pop_back();
  Emitter at_end(module, body, loop.location);
  yield.operands.push_back(next_key(at_end, carried));
  at_end.keep(std::move(yield));
}

void hand_out_key(Module& module, Block& block, ValueId key) {
  std::vector<Op> ops = std::exchange(block.ops, {});
  Emitter emitter(module, block);
  for (Op& op : ops) {
    emitter.set_location(op.location);
    if (wants_random_key(op)) {
      op.name = op.def->keyed_form;
      op.operands = {key};
      op.attrs.erase("seed");
      emitter.check(op);
    } else if (!op.is(OpKind::While)) {
      for (Block& region : op.regions) hand_out_key(module, region, key);
    } else if (has_op_that_wants_key(op.regions[0])) {
      hand_key_to_loop(op, key, emitter);
    }
    emitter.keep(std::move(op));
  }
}

// These ops' streams are counted apart from those that random ops are given as they are made.
void draw_where_needed(Module& module) {
  bool may_draw = false;
  walk(std::as_const(module.body), [&](const Op& op) { may_draw |= op.def->draw != nullptr; });
  if (!may_draw) return;
  int64_t stream = int64_t{1} << 40;
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    if (op.def->draw == nullptr) return std::nullopt;
    const Values results = op.def->draw(emitter, signature_of(module, op), op.inputs(), ++stream);
    return results.empty() ? std::nullopt : std::optional(results);
  });
}

// Moves the key's state to the start of the program, which has one already if it has been here before.
ValueId key_of_run(Module& module) {
  std::vector<Op>& ops = module.body.ops;
  const auto is_key = [](const Op& op) {
    return op.is(OpKind::State) && op.attrs.string("name") == kRandomKeyState;
  };
  if (std::none_of(ops.begin(), ops.end(), is_key)) {
    const Attrs name = {{"name", std::string(kRandomKeyState)}};
    Emitter emitter(module, module.body, module.source);
    const ValueId key = emit_state(emitter, std::string(kRandomKeyState), {DType::I64});
    module.rename(key, "random_key");
    emitter.emit("set_state", {next_key(emitter, key)}, name);
  }
  const auto state = std::find_if(ops.begin(), ops.end(), is_key);
  std::rotate(ops.begin(), state, state + 1);
  return ops[0].results[0];
}

}  // namespace

bool wants_random_key(const Op& op) {
  return !op.def->keyed_form.empty() && op.attrs.has("seed") && op.attrs.integer("seed") == 0;
}

void add_random_keys(Module& module) {
  draw_where_needed(module);
  if (has_op_that_wants_key(module.body)) hand_out_key(module, module.body, key_of_run(module));
}

Tensor first_random_key(uint64_t seed) {
  return Tensor::of<int64_t>({}, {static_cast<int64_t>(seed * kSeedSpacing)});
}

}  // namespace pirogue
