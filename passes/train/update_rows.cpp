// Keeps a sparse gradient as its ids and rows while it is added, scaled, measured and applied, so that a
// step's work follows the rows that it touches. Their number is that of the ids, so they are split like any
// other tensor.

#include <algorithm>

#include "ir/ops/backward.h"
#include "ir/ops/optimizers.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

// The operands of a sparse `sum_rows`.
struct Rows {
  Term ids;     // [n], of i64
  Term values;  // [n, width]
};

// In the order of their ids. Each has the sum of all rows of its id, and `is_first` marks one of each id.
struct MergedRows {
  Rows rows;
  Term is_first;

  explicit MergedRows(const Rows& given) {
    Emitter& emitter = given.ids.emitter();
    const Terms sorted = terms_of(emitter, emitter.emit_all("argsort", {given.ids.id()}));
    const int64_t count = given.ids.shape()[0];
    const Term ids = sorted[0];
    is_first = ids.with(
        "not_equal", {ids.sliced(0, 0, count - 1).op("pad", {{"paddings", Ints{1, 0}}, {"pad_value", -2}})});
    const Term groups = is_first.cast(DType::I64).op("cumsum") - 1;
    const Term sums =
        add_rows(given.values.zeros(given.values.shape()), groups, given.values.with("gather", {sorted[1]}));
    rows = {ids, sums.with("gather", {groups})};
  }
};

bool is_sparse_sum(const Op& op) { return op.name == "sum_rows" && op.attrs.flag("sparse"); }

Term names_a_row(Term ids) { return less(ids.scalar(-1), ids).reshaped({ids.shape()[0], 1}); }

class RowUpdater {
 public:
  std::optional<Values> rewrite(Op& op, Emitter& emitter) {
    emitter_ = &emitter;
    if (is_sparse_sum(op) && emitter.type(op.results[0]).is_static()) {
      const Terms given = terms_of(emitter, op.operands);
      const int64_t count = element_count(given[0].shape());
      if (count == 0) return std::nullopt;
      return summed(
          {given[0].cast(DType::I64).reshaped({count}), given[1].reshaped({count, given[1].shape().back()})},
          op);
    }
    if (!op.regions.empty() ||
        std::ranges::none_of(op.operands, [&](ValueId id) { return sparse_.contains(id); }))
      return std::nullopt;
    if (op.is(OpKind::Fetch)) {
      const Rows rows = rows_of(op.operands[0]);
      op.operands[0] =
          rows.ids.with("to_selected_rows", {rows.values}, {{"rows", emitter.type(op.operands[0]).shape[0]}})
              .id();
      return std::nullopt;
    }
    if (op.def->has(kOptimizer)) return stepped(op);
    if (op.results.size() != 1) return std::nullopt;
    const Type& result = emitter.type(op.results[0]);
    if (op.name == "sum" && result.size() == 1) {
      const Rows rows = rows_of(op.operands[0]);
      return Values{where(names_a_row(rows.ids), rows.values).op("sum").reshaped(result.shape).id()};
    }
    const bool keeps_shape = std::ranges::any_of(op.operands, [&](ValueId id) {
      return sparse_.contains(id) && emitter.type(id).shape == result.shape;
    });
    return keeps_shape && is_float(result.dtype) ? elementwise(op) : std::nullopt;
  }

 private:
  Rows rows_of(ValueId value) const {
    return {{*emitter_, sparse_.at(value).first}, {*emitter_, sparse_.at(value).second}};
  }

  // For a reader that needs the table. Most have none, and it is dropped.
  Values summed(const Rows& rows, const Op& op) {
    const Term table =
        rows.ids.with("sum_rows", {rows.values}, {{"rows", emitter_->type(op.results[0]).shape[0]}});
    sparse_[table.id()] = {rows.ids.id(), rows.values.id()};
    return {table.id()};
  }

  std::optional<Values> elementwise(const Op& op) {
    const FusesAs arithmetic = op.def->fuses_as;
    if (arithmetic == FusesAs::Sum || arithmetic == FusesAs::Difference || op.name == "add_n")
      return added(op);
    const size_t own = sparse_.contains(op.operands[0]) ? 0 : 1;
    Rows rows = rows_of(op.operands[own]);
    if (op.def->has(kView)) return summed(rows, op);
    if (op.name == "square") {
      const MergedRows merged(rows);
      return summed(
          {where(merged.is_first, merged.rows.ids, rows.ids.scalar(-1)), merged.rows.values.op("square")},
          op);
    }
    const bool scales =
        arithmetic == FusesAs::Scale && op.attrs.has("bias") && op.attrs.at("bias") == Attribute(0.0);
    const bool multiplies = op.def->has(kMultiplies) && (own == 0 || arithmetic == FusesAs::Product) &&
                            emitter_->type(op.operands[1 - own]).size() == 1;
    if (!scales && !multiplies && op.name != "cast") return std::nullopt;
    Op on_rows = op;
    on_rows.operands[own] = rows.values.id();
    rows.values = {*emitter_, emitter_->add(std::move(on_rows))[0]};
    return summed(rows, op);
  }

  std::optional<Values> added(const Op& op) {
    Terms ids, values, dense;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (emitter_->type(op.operands[i]) != emitter_->type(op.results[0])) return std::nullopt;
      const double sign = i == 1 && op.def->fuses_as == FusesAs::Difference ? -1 : 1;
      if (!sparse_.contains(op.operands[i])) {
        dense.push_back(Term(*emitter_, op.operands[i]) * sign);
        continue;
      }
      ids.push_back(rows_of(op.operands[i]).ids);
      values.push_back(rows_of(op.operands[i]).values * sign);
    }
    const auto one = [](const char* name, const Terms& terms) {
      return terms.size() == 1 ? terms[0] : of_all(name, terms);
    };
    const Rows rows = {one("concat", ids), one("concat", values)};
    return dense.empty() ? summed(rows, op)
                         : Values{add_rows(one("add_n", dense), rows.ids, rows.values).id()};
  }

  // The optimiser runs on the rows that it may change, which are then written back. An id that repeats writes
  // the same row again. One of -1 writes row 0 as it was, before any id of 0 does.
  std::optional<Values> stepped(const Op& op) {
    const int gradient = operand_index(*op.def, kGradient);
    const bool keeps_other_rows =
        gradient == 1 ? op.attrs.number("weight_decay") == 0 : op.attrs.has("lazy") && op.attrs.flag("lazy");
    if (!sparse_.contains(op.operands[gradient]) || !keeps_other_rows) return std::nullopt;
    const Rows rows = MergedRows(rows_of(op.operands[gradient])).rows;
    const Term places = rows.ids.op("relu");
    Op on_rows = op;
    for (int i = 0; i < gradient; ++i)
      on_rows.operands[i] = Term(*emitter_, op.operands[i]).with("gather", {places}).id();
    on_rows.operands[gradient] = rows.values.id();
    const Terms before = terms_of(*emitter_, on_rows.operands);
    Terms tables = terms_of(*emitter_, emitter_->add(std::move(on_rows)));
    for (int i = 0; i < gradient; ++i)
      tables[i] = Term(*emitter_, op.operands[i])
                      .with("scatter", {places, where(names_a_row(rows.ids), tables[i], before[i])});
    return ids_of(tables);
  }

  Emitter* emitter_ = nullptr;
  std::unordered_map<ValueId, std::pair<ValueId, ValueId>> sparse_;  // the ids and the values
};

// Rows do not leave a region, and a lazy step on the whole table would change the others too.
void require_rows_at_top(const Module& module) {
  const auto is_lazy = [](const Op& op) {
    return op.def->has(kOptimizer) && op.attrs.has("lazy") && op.attrs.flag("lazy");
  };
  if (std::ranges::none_of(module.body.ops, is_lazy)) return;
  for (const Op& outer : module.body.ops) {
    for (const Block& region : outer.regions) {
      walk(region, [](const Op& op) {
        if (is_sparse_sum(op))
          fail_at(op.location, "a lazy optimiser needs each sparse embedding outside loops and branches");
      });
    }
  }
}

}  // namespace

void update_rows(Module& module, const PassContext& /*context*/) {
  bool is_needed = false;
  walk(std::as_const(module.body), [&](const Op& op) { is_needed |= is_sparse_sum(op); });
  if (!is_needed) return;
  require_rows_at_top(module);
  RowUpdater updater;
  rewrite_ops(module, [&](Op& op, Emitter& emitter) { return updater.rewrite(op, emitter); });
  remove_dead_ops(module);
}

}  // namespace pirogue
