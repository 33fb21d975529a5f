// A region's values do not outlast it, so its gradient computes them again. Random ops then draw the same
// numbers, since their key is a value too.

#include <algorithm>

#include "passes/train/backward_pass.h"

namespace pirogue {
namespace {

using Renaming = std::unordered_map<ValueId, ValueId>;

ValueId renamed(const Renaming& names, ValueId id) { return names.contains(id) ? names.at(id) : id; }

// Gives what the block defines new values, with the same annotations.
void renumber(Module& module, Block& block, Renaming& names) {
  const auto define = [&](ValueId& id) {
    const ValueId copy = module.add_value(module.type(id));
    module.value(copy).sharding = module.value(id).sharding;
    id = names[id] = copy;
  };
  for (ValueId& id : block.arguments) define(id);
  for (Op& op : block.ops) {
    for (ValueId& id : op.operands) id = renamed(names, id);
    for (AttrOperand& given : op.attr_operands) given.value = renamed(names, given.value);
    for (Block& region : op.regions) renumber(module, region, names);
    for (ValueId& id : op.results) define(id);
  }
}

// Emits a region's ops once more, on `arguments`, and returns them. The last is its `yield`, which is not
// emitted.
std::vector<Op> run_again(Emitter& emitter, Block region, const Values& arguments) {
  Renaming names;
  for (size_t i = 0; i < arguments.size(); ++i) names[region.arguments[i]] = arguments[i];
  region.arguments.clear();
  renumber(emitter.module(), region, names);
  for (size_t i = 0; i + 1 < region.ops.size(); ++i) emitter.keep(region.ops[i]);
  return std::move(region.ops);
}

Terms with_zeros(Emitter& emitter, Terms gradients, const Values& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const Term value(emitter, values[i]);
    if (!gradients[i]) gradients[i] = value.zeros(value.shape());
  }
  return gradients;
}

Terms of_branches(Emitter& emitter, const Op& op, const Terms& of_results, const Values& read) {
  Op backward;
  backward.name = "if";
  backward.operands = op.operands;
  backward.regions.resize(op.regions.size());
  for (size_t branch = 0; branch < op.regions.size(); ++branch) {
    Emitter inner(emitter, backward.regions[branch]);
    const std::vector<Op> ops = run_again(inner, op.regions[branch], {});
    std::vector<std::pair<ValueId, Term>> seeds;
    for (size_t i = 0; i < of_results.size(); ++i)
      seeds.emplace_back(ops.back().operands[i], Term(inner, of_results[i].id()));
    inner.emit("yield",
               ids_of(with_zeros(inner, emit_gradients(inner, pointers_to(ops), seeds, read), read)));
  }
  return terms_of(emitter, emitter.add(std::move(backward)));
}

// `turn` is given the carried values, and returns the next condition and their next values.
Values emit_loop(Emitter& emitter, ValueId condition, const Values& carried,
                 const std::function<Values(Emitter&, const Values&)>& turn) {
  Op loop;
  loop.name = "while";
  loop.operands = carried;
  loop.operands.insert(loop.operands.begin(), condition);
  Block& body = loop.regions.emplace_back();
  for (const ValueId id : carried) body.arguments.push_back(emitter.module().add_value(emitter.type(id)));
  Emitter inner(emitter, body);
  inner.emit("yield", turn(inner, body.arguments));
  return emitter.add(std::move(loop));
}

// Runs the loop again, and returns the number of its turns, and for each carried value a list of what each
// turn started from.
Values record_turns(Emitter& emitter, const Op& loop) {
  const size_t count = loop.results.size();
  Values carried(loop.operands.begin() + 1, loop.operands.end());
  carried.push_back(emitter.scalar(0, DType::I64));
  for (const ValueId id : loop.regions[0].arguments) {
    const Type& type = emitter.type(id);
    if (!type.is_static())
      fail("no gradient can pass a loop that carries {}: its values need fixed shapes", to_string(type));
    carried.push_back(emitter.emit("create_array", {}, {{"dtype", type.dtype}, {"item_rank", type.rank()}}));
  }
  const Values last = emit_loop(emitter, loop.operands[0], carried, [&](Emitter& inner, const Values& now) {
    Values next = run_again(inner, loop.regions[0], {now.begin(), now.begin() + static_cast<int64_t>(count)})
                      .back()
                      .operands;
    next.push_back((Term(inner, now[count]) + 1).id());
    for (size_t i = 0; i < count; ++i)
      next.push_back(inner.emit("array_write", {now[count + 1 + i], now[i], now[count]}));
    return next;
  });
  return {last.begin() + static_cast<int64_t>(count), last.end()};
}

// The turns run backward. Each computes its forward turn again, and carries the gradients of the loop's
// floats, and the sums of those of what it reads from outside.
Terms of_loop(Emitter& emitter, const Op& loop, const Terms& of_results, const Values& read) {
  const Values recorded = record_turns(emitter, loop);
  const Block& body = loop.regions[0];
  std::vector<size_t> floats;
  Values carried = {recorded[0]};
  for (size_t i = 0; i < loop.results.size(); ++i) {
    if (!is_float(emitter.type(loop.results[i]).dtype)) continue;
    floats.push_back(i);
    carried.push_back(with_zeros(emitter, {of_results[i]}, {loop.results[i]})[0].id());
  }
  for (const Term& zeros : with_zeros(emitter, Terms(read.size()), read)) carried.push_back(zeros.id());
  const auto remain = [](Term turns) { return less(turns.scalar(0), turns).id(); };
  const Values last =
      emit_loop(emitter, remain({emitter, recorded[0]}), carried, [&](Emitter& inner, const Values& now) {
        const Term turn = Term(inner, now[0]) - 1;
        Values arguments, sources;
        for (size_t i = 0; i < body.arguments.size(); ++i) {
          const Term item = Term(inner, recorded[1 + i]).with("array_read", {turn});
          arguments.push_back(item.op("reshape", {{"shape", inner.type(body.arguments[i]).shape}}).id());
        }
        const std::vector<Op> ops = run_again(inner, body, arguments);
        std::vector<std::pair<ValueId, Term>> seeds;
        for (const size_t i : floats) {
          seeds.emplace_back(ops.back().operands[1 + i], Term(inner, now[1 + seeds.size()]));
          sources.push_back(arguments[i]);
        }
        sources.insert(sources.end(), read.begin(), read.end());
        Terms next = with_zeros(inner, emit_gradients(inner, pointers_to(ops), seeds, sources), sources);
        for (size_t i = floats.size(); i < next.size(); ++i) next[i] = Term(inner, now[1 + i]) + next[i];
        next.insert(next.begin(), {Term(inner, remain(turn)), turn});
        return ids_of(next);
      });
  Terms gradients = terms_of(emitter, {last.end() - std::ssize(read), last.end()});
  for (size_t k = 0; k < floats.size(); ++k) {
    const auto first = std::ranges::find(read, loop.operands[1 + floats[k]]);
    if (first != read.end())
      gradients[first - read.begin()] = gradients[first - read.begin()] + Term(emitter, last[1 + k]);
  }
  return gradients;
}

}  // namespace

Terms control_flow_gradients(Emitter& emitter, const Op& op, const Terms& of_results, const Values& read) {
  return op.is(OpKind::If) ? of_branches(emitter, op, of_results, read)
                           : of_loop(emitter, op, of_results, read);
}

}  // namespace pirogue
