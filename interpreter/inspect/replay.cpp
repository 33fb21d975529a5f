#include "interpreter/inspect/replay.h"

#include "interpreter/pieces.h"
#include "ir/host_tensor.h"
#include "ir/support/alignment.h"
#include "passes/random_keys.h"

namespace pirogue {
namespace {

constexpr int kMostNotesOfAKind = 5;
constexpr size_t kMostOpsNamed = 6;

// Names the ops that were fused with the last, or through which a partial sum passed to it.
std::string other_ops_text(const std::vector<const Op*>& ops) {
  std::string text;
  for (size_t i = 0; i + 1 < ops.size() && i < kMostOpsNamed; ++i)
    text += fmt::format("{}{} ({})", i == 0 ? "; it is computed in one step with " : ", ", ops[i]->name,
                        ops[i]->location);
  return text;
}

}  // namespace

Replay::Replay(const Module& module, const WatchedProgram& watched, const Tolerances& tolerances,
               const CheckOptions& options, int threads)
    : module_(module),
      watched_(watched),
      tolerances_(tolerances),
      options_(options),
      pool_(threads),
      makers_(module.values.size()),
      values_(module.values.size()) {
  walk(module.body, [&](const Op& op) {
    for (const ValueId id : op.results) makers_[id] = ops_.size();
    ops_.push_back(&op);
  });
}

void Replay::follow(const Inputs& inputs, const std::vector<Tensor>& outputs) {
  inputs_ = &inputs;
  ++runs_;
  outputs_ = &outputs;
  outputs_judged_ = 0;
  times_seen_.clear();
  run_block(module_.body);
  for (const auto& [name, state] : std::exchange(next_states_, {})) states_[name] = state;
}

void Replay::run_block(const Block& block) {
  for (const Op& op : block.ops) {
    if (!fault_) located(op.location, op.name, [&] { run_op(op); });
  }
}

void Replay::run_op(const Op& op) {
  if (op.def->is_structural()) {
    run_structural(op);
  } else {
    const std::vector<Tensor> results = evaluate_plainly(
        module_, op, [&](ValueId id) { return values_[id].plain; }, pool_);
    for (size_t i = 0; i < op.results.size(); ++i)
      values_[op.results[i]] = {results.at(i),
                                op.inputs().empty() ? std::optional(results[i]) : std::nullopt};
  }
  for (const ValueId id : op.results) {
    if (const std::optional<Tensor> seen = fault_ ? std::nullopt : next_seen(id)) judge(op, id, *seen);
  }
}

void Replay::run_structural(const Op& op) {
  if (op.is(OpKind::While)) {
    run_loop(op);
  } else if (op.is(OpKind::If)) {
    const Block& taken = op.regions[is_true(op.operands[0]) ? 0 : 1];
    run_block(taken);
    hand_over(taken.ops.back().operands, op.results);
  } else if (op.is(OpKind::Fetch)) {
    const ValueId output = op.operands[0];
    judge(*ops_[makers_[output]], output, outputs_->at(outputs_judged_++));
  } else if (op.is(OpKind::SetState)) {
    next_states_[op.attrs.string("name")] = known(op.operands[0]);
  } else if (!op.operands.empty()) {
    hand_over(op.operands, op.results);  // a move; the owner of a `yield` takes its values
  } else if (!op.results.empty()) {
    values_[op.results[0]] = first_value(op);
  }
}

void Replay::run_loop(const Op& op) {
  const Block& body = op.regions[0];
  turns_.push_back(0);
  const Values* next = &op.operands;
  for (; !fault_ && is_true(next->front()); next = &body.ops.back().operands) {
    ++turns_.back();
    hand_over(std::span(*next).subspan(1), body.arguments);
    run_block(body);
  }
  turns_.pop_back();
  hand_over(std::span(*next).subspan(1), op.results);
}

// Of an input, a parameter or a state.
Replay::Pair Replay::first_value(const Op& op) const {
  const std::string& name = op.attrs.string("name");
  const Type& type = module_.type(op.results[0]);
  Tensor tensor;
  if (op.is(OpKind::Parameter)) {
    tensor = aligned(module_.weights.at(name));
  } else if (op.is(OpKind::Data)) {
    const auto* whole = std::get_if<Tensor>(&inputs_->at(name));
    tensor = whole != nullptr ? aligned(*whole) : std::get<ShardedTensor>(inputs_->at(name)).gather();
    if (type.is_static()) tensor = tensor.with_lod(type.lod);
  } else if (states_.contains(name)) {
    return states_.at(name);
  } else if (options_.first_states.contains(name) || takes_weight(op)) {
    const Tensor& first =
        options_.first_states.contains(name) ? options_.first_states.at(name) : module_.weights.at(name);
    tensor = converted(clone(Tensor::wrap(first.dtype(), type.shape, first.data())), type.dtype);
  } else {
    tensor = name == kRandomKeyState ? first_random_key(options_.seed) : Tensor(type.dtype, type.shape);
  }
  return {tensor, tensor};
}

Replay::Pair Replay::known(ValueId value) {
  const Pair& pair = values_[value];
  return pair.seen ? pair : Pair{pair.plain, computation_of(value).evaluate(pool_)};
}

void Replay::hand_over(std::span<const ValueId> from, const Values& to) {
  if (fault_) return;
  std::vector<Pair> pairs;
  for (size_t i = 0; i < to.size(); ++i) pairs.push_back(known(from[i]));
  for (size_t i = 0; i < to.size(); ++i) values_[to[i]] = std::move(pairs[i]);
}

// It takes the way that the watched run took.
bool Replay::is_true(ValueId condition) { return to_ints(*known(condition).seen).at(0) != 0; }

// The ops that lead to `value` from the nearest values of the watched run.
Computation Replay::computation_of(ValueId value) const {
  std::set<size_t> found;
  for (Values waiting = {value}; !waiting.empty();) {
    const ValueId id = waiting.back();
    waiting.pop_back();
    if (values_[id].seen || !found.insert(makers_[id]).second) continue;
    const Values inputs = ops_[makers_[id]]->inputs();
    waiting.insert(waiting.end(), inputs.begin(), inputs.end());
  }
  Computation computation{module_,
                          {},
                          value,
                          [this](ValueId id) { return values_[id].seen.value(); },
                          tolerances_.block_rounding()};
  for (const size_t index : found) computation.ops.push_back(ops_[index]);
  return computation;
}

std::optional<Tensor> Replay::next_seen(ValueId value) {
  const std::optional<size_t> place = watched_.output_of(value);
  if (!place) return std::nullopt;
  const Tensor& output = outputs_->at(*place);
  if (!output.is_list()) return output;
  if (const size_t time = times_seen_[value]++; time < output.items().size()) return output.items()[time];
  fault_ = fmt::format("{}: it should have run, and did not", place_of(*ops_[makers_[value]]));
  return std::nullopt;
}

void Replay::judge(const Op& op, ValueId value, const Tensor& seen) {
  Pair& pair = values_[value];
  const Difference drift = compare_each(seen, pair.plain, tolerances_.of(value));
  if (drift.first) {
    const Computation computation = computation_of(value);
    const double tolerance =
        computation.ops.empty() ? tolerances_.of(value) : tolerances_.of(computation.ops);
    const Difference error = computation.compare_within_rounding(seen, tolerance, pool_);
    if (error.first) {
      fault_ = fmt::format("{}: %{} is the first value that differs from one device, on rank {}: {}{}",
                           place_of(op), module_.value(value).name, watched_.holder_of(value, *error.first),
                           error.description, other_ops_text(computation.ops));
      return;
    }
    add_note(op, value, drift);
    pair.plain = seen;
  }
  pair.seen = seen;
}

void Replay::add_note(const Op& op, ValueId value, const Difference& difference) {
  const bool is_tie = *difference.first < 0 || default_tolerance(module_.type(value).dtype) == 0;
  if (!noted_.insert(value).second || ++note_counts_[is_tie ? 1 : 0] > kMostNotesOfAKind) return;
  notes_.push_back(fmt::format("{}: {} in %{}: {}", place_of(op),
                               is_tie ? "rounding flipped a near tie" : "rounding was amplified",
                               module_.value(value).name, difference.description));
}

// "net.pir:7: tanh in turn 3 of run 2".
std::string Replay::place_of(const Op& op) const {
  std::string when;
  for (size_t loop = turns_.size(); loop-- > 0;)
    when += fmt::format(" {} turn {}", when.empty() ? "in" : "of", turns_[loop]);
  if (runs_ > 1) when += fmt::format(" {} run {}", when.empty() ? "in" : "of", runs_);
  return fmt::format("{}: {}{}", op.location, op.name, when);
}

}  // namespace pirogue
