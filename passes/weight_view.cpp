#include "passes/weight_view.h"

#include <algorithm>
#include <numeric>

#include "ir/op_def.h"
#include "ir/ops/declare.h"
#include "ir/ops/selection.h"
#include "ir/sharding/move.h"

namespace pirogue {
namespace {

int64_t count_of(std::span<const StridedRun> runs) {
  int64_t count = 1;
  for (const StridedRun& run : runs) count *= run.count;
  return count;
}

bool reshape(WeightView& view, const Shape& shape) {
  std::vector<int> all(view.dims.size());
  std::iota(all.begin(), all.end(), 0);
  StridedRuns rest = view.joined(all);
  view.dims.assign(shape.size(), {});
  for (size_t dim = shape.size(); dim-- > 0;) {
    for (int64_t wanted = shape[dim]; wanted > 1;) {
      StridedRun& last = rest.back();
      const int64_t taken = std::min(wanted, last.count);
      if (wanted % taken != 0 || last.count % taken != 0) return false;
      view.dims[dim].insert(view.dims[dim].begin(), {taken, last.stride, last.scale_stride});
      wanted /= taken;
      last = {last.count / taken, last.stride * taken, last.scale_stride * taken};
      if (last.count == 1) rest.pop_back();
    }
  }
  return true;
}

bool cut(WeightView& view, size_t dim, Run taken) {
  StridedRuns& runs = view.dims[dim];
  if (runs.empty()) return true;
  const int64_t inner = count_of(std::span(runs).subspan(1));
  if (taken.step != 1 || taken.start % inner != 0 || taken.count % inner != 0) return false;
  view.offset += taken.start / inner * runs[0].stride;
  view.scales_offset += taken.start / inner * runs[0].scale_stride;
  runs[0].count = taken.count / inner;
  if (runs[0].count == 1) runs.erase(runs.begin());
  return true;
}

bool take_local_part(WeightView& view, const Signature& op) {
  const Move move = Move::from_attrs(op.attrs, op.result().dtype);
  const std::vector<Piece> pieces = move.pieces_for(static_cast<int>(op.attrs.integer("rank")));
  if (move.adds_partial() || pieces.size() != 1 || pieces[0].extent != op.result().shape) return false;
  const Piece& piece = pieces[0];
  for (size_t dim = 0; dim < view.dims.size(); ++dim) {
    if (!cut(view, dim, {piece.holder_start[dim], piece.extent[dim], piece.holder_step[dim]})) return false;
  }
  return true;
}

bool multiply(WeightView& view, ValueId scales, const Shape& shape) {
  if (view.scales != kNoValue) return false;
  view.scales = scales;
  int64_t stride = 1;
  for (size_t back = 1; back <= shape.size(); ++back) {
    if (shape[shape.size() - back] == 1) continue;
    StridedRuns& runs = view.dims[view.dims.size() - back];
    for (auto run = runs.rbegin(); run != runs.rend(); stride *= run++->count) run->scale_stride = stride;
  }
  return true;
}

bool apply(WeightView& view, const Module& module, const Op& op, ValueId from) {
  const Signature signature = signature_of(module, op);
  if (op.def->fuses_as == FusesAs::Scale) {
    view.scale *= op.attrs.number("scale");
  } else if (op.def->fuses_as == FusesAs::Product) {
    const ValueId scales = op.operands[op.operands[0] == from ? 1 : 0];
    return multiply(view, scales, module.type(scales).shape);
  } else if (op.name == "transpose") {
    std::vector<StridedRuns> dims;
    for (const int64_t dim : op.attrs.ints("perm"))
      dims.push_back(view.dims[wrap_axis(dim, signature.result().rank())]);
    view.dims = std::move(dims);
  } else if (op.name == "local_part") {
    return take_local_part(view, signature);
  } else if (op.name == "slice") {
    const Selection selection = slice_selection(signature);
    for (size_t dim = 0; dim < view.dims.size(); ++dim) {
      if (selection[dim].size() != 1 || !cut(view, dim, selection[dim][0])) return false;
    }
  }
  return reshape(view, signature.result().shape);
}

}  // namespace

WeightView::WeightView(ValueId whole, const Shape& shape) : source(whole), dims(shape.size()) {
  int64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim]) {
    if (shape[dim] > 1) dims[dim] = {{shape[dim], stride}};
  }
}

StridedRuns WeightView::joined(const std::vector<int>& some) const {
  StridedRuns runs;
  for (const int dim : some) {
    for (StridedRun run : dims[dim]) {
      if (!runs.empty() && runs.back().stride == run.count * run.stride &&
          runs.back().scale_stride == run.count * run.scale_stride) {
        run.count *= runs.back().count;
        runs.pop_back();
      }
      runs.push_back(run);
    }
  }
  return runs;
}

void WeightViews::add(const Module& module, const Op& op) {
  const auto is_known = [&](ValueId id) {
    return id != kNoValue && module.type(id).is_static() && module.type(id).size() > 0;
  };
  if (op.results.empty() || !op.regions.empty() || !op.attr_operands.empty() || !is_known(op.results[0]) ||
      !std::ranges::all_of(op.operands, is_known))
    return;
  ValueId from = kNoValue;
  if (op.def->has(kView) || op.name == "cast" || op.name == "transpose" || op.name == "slice" ||
      op.name == "local_part" || (op.def->fuses_as == FusesAs::Scale && op.attrs.number("bias") == 0))
    from = op.operands[0];
  if (op.def->fuses_as == FusesAs::Product) {
    const auto size_of = [&](int operand) { return module.type(op.operands[operand]).size(); };
    const ValueId larger = op.operands[size_of(0) > size_of(1) ? 0 : 1];
    if (size_of(0) != size_of(1) && module.type(larger).shape == module.type(op.results[0]).shape)
      from = larger;
  }
  steps_.insert_or_assign(op.results[0], Step{op, from});
}

const Op* WeightViews::maker(ValueId value) const {
  const auto found = steps_.find(value);
  return found != steps_.end() ? &found->second.op : nullptr;
}

ValueId WeightViews::step_back(ValueId value) const {
  const auto found = steps_.find(value);
  return found != steps_.end() ? found->second.from : kNoValue;
}

std::optional<WeightView> WeightViews::follow(const Module& module, WeightView view, ValueId first,
                                              ValueId value) const {
  std::vector<const Step*> path;
  for (; value != first; value = path.back()->from) path.push_back(&steps_.at(value));
  for (auto step = path.rbegin(); step != path.rend(); ++step) {
    if (!apply(view, module, (*step)->op, (*step)->from)) return std::nullopt;
  }
  return view;
}

}  // namespace pirogue
