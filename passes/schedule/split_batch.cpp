// Splits the batch in time. Each op that has the batch is written out for each micro-batch, as `partition`
// writes it for each rank, and what it reduces over the batch is added up. So the result is that of the whole
// batch.

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "ir/ops/support.h"
#include "ir/schedule.h"
#include "ir/sharding/move.h"
#include "ir/term.h"
#include "passes/expansion.h"
#include "passes/pass.h"
#include "passes/schedule/batch_dims.h"
#include "passes/train/differentiate.h"

namespace pirogue {
namespace {

// The rows lie in `groups`, one for each rank that the inputs' batch is split over, and a micro-batch takes
// the same stretch of each. So no row leaves its rank.
struct MicroBatches {
  int64_t groups = 1;
  std::vector<Range> stretches;
};

// The op as it would be for the rows `range` of the batch. Its operands are still the whole ones.
LocalOp for_rows(const Module& module, const Op& op, const BatchDims::Split& split, int64_t rows,
                 Range range) {
  const auto box = [&](ValueId id, const TensorFactors& dims) {
    Box whole;
    for (const int64_t size : id == kNoValue ? Shape{} : module.type(id).shape) whole.push_back({0, size});
    if (const int dim = split.dim_of(dims); dim != BatchDims::kWhole)
      whole[dim] = {range.begin * (whole[dim].end / rows), range.end * (whole[dim].end / rows)};
    return whole;
  };
  LocalOp local{.name = op.name, .attrs = op.attrs, .operands = op.operands};
  for (size_t i = 0; i < op.results.size(); ++i)
    local.results.push_back(box(op.results[i], split.rule.results[i]));
  for (size_t i = 0; i < op.operands.size(); ++i)
    local.operand_boxes.push_back(box(op.operands[i], split.rule.operands[i]));
  return local;
}

// As for a random op, whose numbers follow from its place. Its rows must then be one stretch.
bool depends_on_place(const Module& module, const Op& op, const BatchDims::Split& split, int64_t rows) {
  if (!split.repeats() || !split.rule.localize) return false;
  LocalOp first = for_rows(module, op, split, rows, {0, 1}),
          second = for_rows(module, op, split, rows, {1, 2});
  split.rule.localize(first);
  split.rule.localize(second);
  return first.expansion || second.expansion || first.name != second.name || first.attrs != second.attrs;
}

MicroBatches choose_micro_batches(const Module& module, const BatchDims& batch, int count) {
  MicroBatches chosen;
  if (const std::optional<Sharding>& split = module.value(batch.inputs[0]).sharding)
    chosen.groups = shard_count(*split->mesh, split->dims[0]);
  for (size_t place = 0; place < module.body.ops.size() && chosen.groups > 1; ++place) {
    if (batch.rows % chosen.groups != 0 ||
        depends_on_place(module, module.body.ops[place], batch.splits[place], batch.rows))
      chosen.groups = 1;
  }
  for (int index = 0; index < std::min<int64_t>(count, batch.rows / chosen.groups); ++index)
    chosen.stretches.push_back(all_reduce_chunk(batch.rows / chosen.groups, count, index));
  return chosen;
}

const char* combining_op(Reduction reduction, DType dtype) {
  constexpr const char* kNames[] = {"add",      "maximum",     "minimum",
                                    "multiply", "logical_and", "logical_or"};  // by Reduction
  return kNames[static_cast<size_t>(reduction_for(reduction, dtype))];
}

class BatchSplitter {
 public:
  // It writes out the first `written` micro-batches, of which the last stands for the rest.
  BatchSplitter(Module& module, const DefUse& uses, const BatchDims& batch, MicroBatches parts, int written,
                const PassContext& context)
      : module_(module),
        uses_(uses),
        batch_(batch),
        parts_(std::move(parts)),
        written_(written),
        reduces_each_term_(schedule_of(module).zero >= 2),
        keeps_16_bits_(context.half_type().has_value()),
        ops_(std::exchange(module.body.ops, {})),
        emitter_(module, module.body),
        pieces_(module.values.size()),
        totals_(module.values.size(), kNoValue),
        is_joined_(module.values.size()) {}

  void run() {
    const auto is_source = [](const Op& op) { return op.def->is_structural() && op.operands.empty(); };
    const auto is_sink = [](const Op& op) { return op.is(OpKind::Fetch) || op.is(OpKind::SetState); };
    std::vector<std::vector<size_t>> by_phase(batch_.phase_count);
    for (size_t place = 0; place < ops_.size(); ++place) {
      if (is_source(ops_[place])) emitter_.keep(ops_[place]);
      if (!is_source(ops_[place]) && !is_sink(ops_[place])) by_phase[batch_.phases[place]].push_back(place);
    }
    for (const std::vector<size_t>& places : by_phase) {
      for (index_ = 0; index_ < written_; ++index_, ++number_) {
        cuts_.clear();
        for (const size_t place : places) add(place);
      }
    }
    for (size_t place = 0; place < ops_.size(); ++place) {
      if (is_sink(ops_[place])) add_whole(place);
    }
  }

 private:
  void add(size_t place) {
    const Op& op = ops_[place];
    emitter_.set_location(op.location);
    if (batch_.splits[place].repeats()) {
      located(op.location, op.name, [&] { add_part(op, batch_.splits[place]); });
    } else if (index_ == (batch_.is_final[place] ? written_ - 1 : 0)) {
      add_whole(place);
    }
  }

  void add_whole(size_t place) {
    for (const ValueId id : uses_.reads[place]) whole(id);
    emitter_.keep(ops_[place]);
  }

  // Emits the ops that `write` does, of which the last then defines `id`.
  void define(ValueId id, const std::function<Term(Emitter&)>& write) {
    Op stand_in = forwarding_op("assign", id, id, ops_[uses_.makers[id]].location);
    for (Op& op : replacement_for(stand_in, emitter_, [&](Emitter& emitter) {
                    return Values{write(emitter).id()};
                  }).value_or(std::vector<Op>{}))
      emitter_.keep(std::move(op));
  }

  // With the groups as a dim of their own, before `dim`.
  Term by_group(Term x, int dim) const {
    Shape shape = x.shape();
    shape[dim] /= parts_.groups;
    shape.insert(shape.begin() + dim, parts_.groups);
    return x.reshaped(shape);
  }

  ValueId whole(ValueId id) {
    const int dim = id == kNoValue ? BatchDims::kWhole : batch_.dims[id];
    if (dim == BatchDims::kWhole || is_joined_[id]) return id;
    is_joined_[id] = true;
    define(id, [&](Emitter& emitter) {
      Terms pieces = terms_of(emitter, pieces_[id]);
      for (size_t index = pieces.size(); index < parts_.stretches.size(); ++index)
        pieces.push_back(pieces.back().sliced(dim, 0, length_of(id, dim, index)));
      if (parts_.groups == 1) return of_all("concat", pieces, {{"axis", dim}});
      for (Term& piece : pieces) piece = by_group(piece, dim);
      return of_all("concat", pieces, {{"axis", dim + 1}}).reshaped(module_.type(id).shape);
    });
    return id;
  }

  int64_t length_of(ValueId id, int dim, size_t index) const {
    return module_.type(id).shape[dim] / batch_.rows * parts_.groups * parts_.stretches[index].size();
  }

  ValueId part(ValueId id, int dim) {
    if (dim == BatchDims::kWhole) return whole(id);
    if (batch_.dims[id] == dim) return pieces_[id][index_];
    const auto [cut, is_new] = cuts_.try_emplace({id, dim});
    if (!is_new) return cut->second;
    const Term x(emitter_, whole(id));
    const int64_t each = x.shape()[dim] / batch_.rows;
    const Range rows = {parts_.stretches[index_].begin * each, parts_.stretches[index_].end * each};
    Shape shape = x.shape();
    shape[dim] = length_of(id, dim, index_);
    const auto first_new = static_cast<ValueId>(module_.values.size());
    cut->second =
        (parts_.groups == 1 ? x.sliced(dim, rows.begin, rows.end)
                            : by_group(x, dim).sliced(dim + 1, rows.begin, rows.end).reshaped(shape))
            .id();
    for (ValueId made = first_new; made <= cut->second; ++made) module_.value(made).micro_batch = number_;
    describe(cut->second, id, dim);
    return cut->second;
  }

  // A split that suited the whole batch may not suit a part, and is then left to completion again.
  void describe(ValueId made, ValueId original, int dim) {
    const Value& model = module_.value(original);
    module_.rename(made, fmt::format("{}.mb{}", model.name, index_));
    Value& value = module_.value(made);
    value.micro_batch = number_;
    value.derived = model.derived;
    value.sharding = model.sharding;
    if (!model.sharding || !model.derived || dim == BatchDims::kWhole) return;
    const int shards = shard_count(*model.sharding->mesh, model.sharding->dims[dim]);
    if (batch_.rows % shards == 0 && parts_.groups * parts_.stretches[index_].size() % shards != 0)
      value.sharding.reset();
  }

  bool is_16_bit(ValueId id) const { return id != kNoValue && is_half(module_.type(id).dtype); }

  void add_part(const Op& op, const BatchDims::Split& split) {
    const Range stretch = parts_.stretches[index_];
    LocalOp local = for_rows(module_, op, split, batch_.rows,
                             {stretch.begin * parts_.groups, stretch.end * parts_.groups});
    // One term may overflow 16 bits where the total does not.
    const bool widens = split.reduces() && !keeps_16_bits_ && is_16_bit(op.results[0]);
    for (size_t i = 0; i < op.operands.size(); ++i) {
      ValueId& id = local.operands[i] = part(op.operands[i], split.dim_of(split.rule.operands[i]));
      if (widens && is_16_bit(id)) id = cast_to(emitter_, id, DType::F32);
    }
    if (widens && local.attrs.has("dtype")) local.attrs.set("dtype", DType::F32);
    if (split.rule.localize) split.rule.localize(local);

    Op copy = op;
    std::tie(copy.name, copy.attrs, copy.operands) = std::tie(local.name, local.attrs, local.operands);
    for (const AttrOperand& given : op.attr_operands) whole(given.value);
    for (size_t i = 0; i < op.results.size(); ++i) {
      copy.results[i] = module_.add_value(
          {widens ? DType::F32 : module_.type(op.results[i]).dtype, shape_of(local.results[i])});
      describe(copy.results[i], op.results[i], batch_.dims[op.results[i]]);
    }
    const Values made = copy.results;
    if (local.expansion) {
      for (Op& step : replacement_for(copy, emitter_, local.expansion).value_or(std::vector<Op>{}))
        emitter_.keep(std::move(step));
    } else {
      emitter_.check(copy);
      emitter_.keep(std::move(copy));
    }
    for (size_t i = 0; i < made.size(); ++i) {
      const ValueId id = op.results[i];
      if (batch_.dims[id] != BatchDims::kWhole) {
        pieces_[id].push_back(made[i]);
      } else if (split.reduces()) {
        add_term(id, made[i], split.rule.factors[split.factor].reduction);
      } else if (index_ == 0) {
        emitter_.keep(forwarding_op("assign", made[i], id, op.location));
      }
    }
  }

  // Terms that are partial over ranks stay so, and only their total is reduced. But ZeRO's second stage keeps
  // just a share of each gradient, and so reduces every term.
  void add_term(ValueId id, ValueId term, Reduction reduction) {
    Value& total = module_.value(id);
    const Op* reader = uses_.readers[id].size() == 1 ? &ops_[uses_.readers[id][0]] : nullptr;
    const bool is_moved = reduces_each_term_ && reader != nullptr && reader->is(OpKind::Reshard);
    if (!total.derived && !reduces_each_term_) module_.value(term).sharding.reset();
    std::optional<Sharding> sharding =
        is_moved ? module_.value(reader->results[0]).sharding : module_.value(term).sharding;
    const auto as_summed = [&](ValueId made) {
      describe(made, id, BatchDims::kWhole);
      module_.value(made).sharding = sharding;
      module_.value(made).derived = true;
      return made;
    };
    if (is_moved) term = as_summed(emitter_.emit("reshard", {term}));
    if (is_16_bit(term)) term = as_summed(cast_to(emitter_, term, DType::F32));
    totals_[id] =
        index_ == 0
            ? term
            : as_summed(emitter_.emit(combining_op(reduction, total.type.dtype), {totals_[id], term}));
    if (index_ + 1 < written_) return;
    if (total.derived && is_16_bit(id)) {
      total.sharding.reset();  // it is rounded once it has been reduced
    } else if (total.derived) {
      total.sharding = sharding;
    }
    if (reader != nullptr && reader->is(OpKind::Reshard) && total.derived && is_16_bit(id))
      total.sharding = module_.value(reader->results[0]).sharding;
    define(id, [&](Emitter& emitter) { return Term(emitter, totals_[id]).cast(total.type.dtype); });
  }

  Module& module_;
  const DefUse& uses_;
  const BatchDims& batch_;
  MicroBatches parts_;
  int written_;
  bool reduces_each_term_;
  bool keeps_16_bits_;
  std::vector<Op> ops_;
  Emitter emitter_;
  int index_ = 0;   // of the micro-batch at hand
  int number_ = 0;  // the same, counted on through the phases
  // By value.
  std::vector<Values> pieces_;
  Values totals_;
  std::vector<bool> is_joined_;
  std::map<std::pair<ValueId, int>, ValueId> cuts_;  // of whole values, by dim, for the micro-batch at hand
};

// Under 1F1B the second micro-batch is like all later ones, and a third shows what one that waits holds. That
// is so unless products wait for each other.
int micro_batches_that_tell(const Module& module, const BatchDims& batch, int count) {
  for (size_t place = 0; place < module.body.ops.size(); ++place) {
    if (batch.splits[place].repeats() && module.body.ops[place].def->has(kSumsProducts) &&
        batch.phases[place] + 1 < batch.phase_count)
      return count;
  }
  return std::min(count, module.meshes.size() > 1 ? 3 : 2);
}

}  // namespace

void split_batch(Module& module, const PassContext& context) {
  const Schedule schedule = schedule_of(module);
  if (waits_for_sizes(module) || has_gradients_to_take(module)) return;
  int count = 1;
  if (schedule.micro_batches > 1) {
    if (!module.meshes.empty()) require_shardings(module);
    const DefUse uses(module);
    const BatchDims batch(module, uses, schedule.order == Schedule::Order::GPipe);
    MicroBatches parts =
        batch.inputs.empty() ? MicroBatches{} : choose_micro_batches(module, batch, schedule.micro_batches);
    count = static_cast<int>(parts.stretches.size());
    if (count > 1) {
      const int written =
          context.samples_micro_batches ? micro_batches_that_tell(module, batch, count) : count;
      BatchSplitter(module, uses, batch, std::move(parts), written, context).run();
      module.micro_batches = {count, written};
      remove_dead_ops(module);
    }
  }
  set_schedule(module, {});
  if (count > 1) complete_sharding(module, context);
}

}  // namespace pirogue
