// Padding with a constant, or with the tensor's own edges.

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/limits.h"
#include "ir/ops/numbers.h"
#include "ir/ops/selection.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

std::string mode_of(const Signature& op) {
  const std::string mode = op.attrs.has("mode") ? op.attrs.string("mode") : "constant";
  if (mode != "constant" && mode != "reflect" && mode != "replicate" && mode != "circular")
    fail("mode must be constant, reflect, replicate or circular, not '{}'", mode);
  return mode;
}

// The dim that each pair in `paddings` speaks of.
std::vector<int> padded_dims(const Signature& op) {
  if (!op.attrs.has("data_format")) {
    std::vector<int> dims;
    for (int dim = 0; dim < op.operand(0).rank(); ++dim) dims.push_back(dim);
    return dims;
  }
  require_rank(op, 0, 5);
  const std::string& format = op.attrs.string("data_format");
  if (format != "NCDHW" && format != "NDHWC") fail("data_format must be NCDHW or NDHWC, not '{}'", format);
  return format == "NCDHW" ? std::vector{4, 3, 2} : std::vector{3, 2, 1};
}

void check_margin(const std::string& mode, Margin margin, int64_t size, int dim) {
  const int64_t widest = std::max(margin.before, margin.after);
  const int64_t cropped = -std::min<int64_t>(margin.before, 0) - std::min<int64_t>(margin.after, 0);
  if (cropped > size) fail("the paddings crop {} items from dim {}, which has {}", cropped, dim, size);
  if (mode == "constant" || widest <= 0) return;
  if (size == 0) fail("dim {} is empty, so it has no edge to pad with", dim);
  if (mode == "reflect" && widest >= size)
    fail("dim {} has {} items, too few to reflect {}", dim, size, widest);
  if (mode != "reflect" && widest > kLongestListedDim)
    fail("a {} padding may be {} wide at most, not {}", mode, kLongestListedDim, widest);
}

Types infer_pad(const Signature& op) {
  require_fit(op, "pad_value", op.operand(0).dtype);
  require_dense(op);
  const std::string mode = mode_of(op);
  Type result{op.operand(0).dtype, op.operand(0).shape};
  if (op.is_runtime("paddings")) {
    for (const int dim : padded_dims(op)) result.shape[dim] = kDynamic;
    return {result};
  }
  const std::vector<Margin> margins = pad_margins(op);
  for (int dim = 0; dim < result.rank(); ++dim) {
    if (result.shape[dim] == kDynamic) continue;
    check_margin(mode, margins[dim], result.shape[dim], dim);
    result.shape[dim] += margins[dim].before + margins[dim].after;
  }
  return {result};
}

bool pads_with_zero(const Signature& op) {
  const Floats* parts = op.attrs.at("pad_value").get_if<Floats>();
  return parts != nullptr ? *parts == Floats{0, 0} : op.attrs.number("pad_value") == 0;
}

// The dims that may have a margin.
std::vector<int> changed_dims(const Signature& op) {
  std::vector<int> dims = padded_dims(op);
  if (op.is_runtime("paddings")) return dims;
  const std::vector<Margin> margins = pad_margins(op);
  std::erase_if(dims, [&](int dim) { return margins[dim].before == 0 && margins[dim].after == 0; });
  return dims;
}

Rule pad_rule(const Signature& op) {
  if (!op.runtime_attrs.empty()) return rule_apart_from(op, changed_dims(op));
  if (mode_of(op) != "constant") return selection_rule(op, pad_selection(op));
  Rule rule = Rule::elementwise(op);
  // Padding is a window of one item that slides.
  std::vector<SlidingAxis> axes;
  for (const Margin& margin : pad_margins(op)) {
    const int dim = static_cast<int>(axes.size());
    axes.push_back({.input = op.operand(0).shape[dim], .pad_before = margin.before});
    if (margin.before == 0 && margin.after == 0) continue;
    rule.operands[0][dim] = {dim};
    rule.factors[dim].kind = FactorKind::Windowed;
    rule.factors[dim].window = [axis = axes.back()](int, Range range) {
      return sliding_part(axis, range).inputs;
    };
  }
  if (pads_with_zero(op)) rule.linear = {{0}};
  rule.localize = [axes, dims = padded_dims(op)](LocalOp& local) {
    if (!local.windowed) return;
    Ints paddings;
    for (const int dim : dims) {
      const SlidingAxis part = sliding_part(axes[dim], local.results[0][dim]).axis;
      paddings.insert(paddings.end(), {part.pad_before, part.pad_after});
    }
    local.attrs.set("paddings", paddings);
  };
  return rule;
}

// The indices of x that the places `range` stand for, all of which lie on one side of it.
Window edge_indices(const std::string& mode, Range range, int64_t size) {
  if (range.size() <= 0) return {};
  const bool before = range.begin < 0;
  if (mode == "circular") return cyclic_indices(range.begin, range.size(), size);
  if (mode == "replicate") return {Run{before ? 0 : size - 1, range.size(), 0}};
  return {Run{before ? -range.begin : size - 2, range.size(), -1}};
}

}  // namespace

std::vector<Margin> pad_margins(const Signature& op) {
  const std::vector<int> dims = padded_dims(op);
  require_length(op, "paddings", 2 * dims.size());
  const Ints& paddings = bounded_ints(op, "paddings", std::numeric_limits<int32_t>::min());
  std::vector<Margin> margins(op.operand(0).rank());
  for (size_t i = 0; i < dims.size(); ++i) margins[dims[i]] = {paddings[2 * i], paddings[2 * i + 1]};
  return margins;
}

Selection pad_selection(const Signature& op) {
  const std::string mode = mode_of(op);
  Selection selection;
  for (const Margin& margin : pad_margins(op)) {
    const int64_t size = op.operand(0).shape[selection.size()];
    const int64_t first = std::max<int64_t>(-margin.before, 0);
    Window indices = edge_indices(mode, {-margin.before, 0}, size);
    indices.push_back({first, size + std::min<int64_t>(margin.after, 0) - first});
    for (const Run& run : edge_indices(mode, {size, size + margin.after}, size)) indices.push_back(run);
    selection.push_back(std::move(indices));
  }
  return selection;
}

void declare_pad_ops(OpDefs& ops) {
  ops.push_back({
      .name = "pad",
      .summary = "Surrounds x with `pad_value`. `paddings` has a pair for each dim; a negative one crops.",
      .operands = {"x"},
      .attrs = {{"paddings", AttrKind::Ints}, {"pad_value", AttrKind::Scalar, 0.0}},
      .attr_operands = {"pad_value"},
      .traits = kKeepsLod | kRuleTakesRuntimeAttrs,
      .infer = infer_pad,
      .rule = pad_rule,
      .gradient = gradients::of_pad,
      .in_half = InHalf::WithOperands,
      .cast_attrs = {"pad_value"},
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_paddings,
      .examples = {"f32[$a, $b] {paddings = [$p, 1, 0, 0]}",
                   "i64[$a, 2, $b] {paddings = [0, $p, 0, 0, -1, 2], pad_value = 7}"},
  });
  ops.push_back({
      .name = "pad3d",
      .summary =
          "Pads the three spatial dims by [left, right, top, bottom, front, back]. `mode` is constant, "
          "reflect, replicate or circular.",
      .operands = {"x"},
      .attrs = {{"paddings", AttrKind::Ints},
                {"mode", AttrKind::String, "constant"},
                {"pad_value", AttrKind::Scalar, 0.0},
                {"data_format", AttrKind::String, "NCDHW"}},
      .attr_operands = {"paddings"},
      .traits = kRuleTakesRuntimeAttrs,
      .infer = infer_pad,
      .rule = pad_rule,
      .gradient = gradients::of_pad,
      .in_half = InHalf::WithOperands,
      .cast_attrs = {"pad_value"},
      .examples = {"f32[2, $c, 1, $h, $w] {paddings = [1, 2, $p, 0, 0, 0], pad_value = 0.5}",
                   "f32[$n, 2, 2, 9, 4] {paddings = [3, 1, 8, 2, 1, 0], mode = \"reflect\"}",
                   "i32[2, 1, $h, $w, 3] {paddings = [1, 0, 2, $p, 0, 1], mode = \"replicate\", data_format "
                   "= \"NDHWC\"}",
                   "f32[1, 2, 2, $h, $w] {paddings = [$p, 1, 2, 3, 0, 0], mode = \"circular\"}"},
  });
}

}  // namespace pirogue
