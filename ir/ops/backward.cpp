// The ops that only gradient rules need.

#include "ir/ops/backward.h"

#include <algorithm>

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/routing.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

Type rows_type(const Signature& op) {
  require_domain(op, 0, Domain::Index);
  require_domain(op, 1, Domain::Float);
  const Type& values = op.operand(1);
  if (values.rank() == 0 || !compatible(op.operand(0).shape, {values.shape.begin(), values.shape.end() - 1}))
    fail("{} does not hold a row for each of the ids {}", to_string(values), to_string(op.operand(0)));
  return {values.dtype, {bounded_integer(op, "rows", 0), values.shape.back()}};
}

Rule sum_rows_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  rule.results[0] = {{rule.add_factor(op.result().shape[0])}, {rule.add_factor(op.result().shape[1])}};
  rule.operands[1].back() = {1};
  for (int dim = 0; dim < op.operand(0).rank(); ++dim)
    rule.operands[0][dim] =
        rule.operands[1][dim] = {rule.add_factor(op.operand(0).shape[dim], FactorKind::Reduced)};
  rule.linear = {{1}};
  rule.spreads = true;
  rule.localize = [rows = op.result().shape[0]](LocalOp& local) {
    const Range part = local.results[0][0];
    if (part.size() == rows) return;
    local.attrs.set("rows", part.size());
    local.attrs.set("part_offset", local.attrs.integer("part_offset") + part.begin);
    if (local.attrs.integer("global_size") < 0) local.attrs.set("global_size", rows);
  };
  let_rows_be_sent(rule, op, {.rows = 1, .ids = 0, .dims = op.operand(0).rank()});
  return rule;
}

Values expand_sum_rows(Emitter& emitter, const Signature& op, const Values& operands) {
  const Term table = Term(emitter, operands[1]).zeros(op.result().shape);
  return {add_rows(table, {emitter, operands[0]}, {emitter, operands[1]}, op.attrs).id()};
}

// The convolution whose filter it is.
ConvGeometry geometry_with_filter(const Signature& op, Type& filter) {
  require_dense(op);
  require_rank(op, 1, 4);
  const Image input = image_operand(op);
  const Ints& kernel = bounded_pair(op, "kernel_size", 1);
  const int64_t groups = bounded_integer(op, "groups", 1);
  filter = {op.operand(1).dtype,
            {op.operand(1).shape[input.channel_dim()],
             input.channels == kDynamic ? kDynamic : input.channels / groups, kernel[0], kernel[1]}};
  return conv_geometry({op.def, op.attrs, {op.operands[0], filter}});
}

void require_gradient_of(const Signature& op, const Image& output) {
  if (const Type wanted = output.type(op.operand(0).dtype); !compatible(wanted, op.operand(1)))
    fail("the gradient must be {}, but is {}", to_string(wanted), to_string(op.operand(1)));
}

Types infer_filter_grad(const Signature& op) {
  Type filter;
  require_gradient_of(op, geometry_with_filter(op, filter).output);
  return {filter};
}

Rule filter_grad_rule(const Signature& op) {
  const ConvGeometry conv = filter_grad_geometry(op);
  const bool is_last = conv.input.channels_last;
  const bool is_depthwise = conv.groups == conv.input.channels && conv.groups == conv.output.channels;
  Rule rule = Rule::einsum(op, conv.groups == 1 ? (is_last ? "n__i,n__o->oi__" : "ni__,no__->oi__")
                               : is_depthwise   ? (is_last ? "n__c,n__c->c___" : "nc__,nc__->c___")
                                                : "n___,n___->____");
  mark_as_multiplying(rule, op, {0, 1});
  rule.spreads = true;
  if (conv.groups > 1 && is_depthwise)
    rule.localize = [](LocalOp& local) { local.attrs.set("groups", local.results[0][0].size()); };
  return rule;
}

// One product for each tap, of the gradient and the inputs that the tap meets.
Values expand_filter_grad(Emitter& emitter, const Signature& op, const Values& operands) {
  const ConvGeometry conv = filter_grad_geometry(op);
  const Ints order = conv.input.channels_last ? Ints{0, 1, 2, 3} : kToChannelsLast;
  const SlidingAxis &down = conv.axes[0], &across = conv.axes[1];
  const Ints paddings = {0, 0, down.pad_before, down.pad_after, across.pad_before, across.pad_after, 0, 0};
  const Term x = Term(emitter, operands[0]).transposed(order).op("pad", {{"paddings", paddings}});
  const auto by_group = [&](Term image) {
    return image.reshaped(
        {conv.output.batch * down.output * across.output, conv.groups, image.shape()[3] / conv.groups});
  };
  const Term g = by_group(Term(emitter, operands[1]).transposed(order));
  Terms taps;
  for (int64_t row = 0; row < down.span(); row += down.dilation) {
    for (int64_t column = 0; column < across.span(); column += across.dilation) {
      const Term met =
          x.op("strided_slice",
               {{"axes", Ints{1, 2}},
                {"starts", Ints{row, column}},
                {"ends", Ints{row + down.output * down.stride, column + across.output * across.stride}},
                {"strides", Ints{down.stride, across.stride}}});
      taps.push_back(g.with("einsum", {by_group(met)}, {{"equation", "pgo,pgi->goi"}}));
    }
  }
  return {of_all("stack", taps, {{"axis", 3}}).reshaped(op.result().shape).id()};
}

Types infer_max_pool_grad(const Signature& op) {
  require_dense(op);
  const PoolGeometry pool = pool_geometry(op);
  if (!pool.is_max) fail("its pooling_type must be max");
  require_gradient_of(op, pool.output);
  return {op.operand(0)};
}

Rule max_pool_grad_rule(const Signature& op) {
  return Rule::einsum(op, is_channels_last(op) ? "n__c,n__c->n__c" : "nc__,nc__->nc__");
}

// Along the width and then the height, each window's elements are listed, and the first largest is found.
Values expand_max_pool_grad(Emitter& emitter, const Signature& op, const Values& operands) {
  const PoolGeometry pool = pool_geometry(op);
  const auto back_along = [&](int axis, Term x, const std::function<Term(Term)>& gradient_of) {
    const int dim = pool.input.spatial_dim(axis);
    const int64_t outputs = pool.axes[axis].output;
    int64_t widest = 1;
    for (int64_t output = 0; output < outputs; ++output)
      widest = std::max(widest, pool.cell(axis, output).inputs.size());
    Ints inputs;
    std::vector<gradients::Tap> taps;
    for (int64_t output = 0; output < outputs; ++output) {
      const Range cell = pool.cell(axis, output).inputs;
      for (int64_t i = 0; i < widest; ++i) {
        if (i < cell.size()) taps.push_back({std::ssize(inputs), cell.begin + i});
        inputs.push_back(i < cell.size() ? cell.begin + i : std::max<int64_t>(cell.end - 1, 0));
      }
    }
    const Term listed = x.with(
        "gather", {{emitter, emitter.constant(Tensor::of({std::ssize(inputs)}, inputs))}}, {{"axis", dim}});
    Shape windows = listed.shape();
    windows[dim] = outputs;
    windows.insert(windows.begin() + dim + 1, widest);
    const Term first = listed.reshaped(windows).op("argmax", {{"axis", dim + 1}, {"keepdims", true}});
    const Term g =
        gradient_of(listed.reshaped(windows).op("max", {{"axis", dim + 1}})).reshaped(first.shape());
    const Term spread = where(equal(first, first.counting(widest, dim + 1, 5)), g);
    return gradients::spread_back(spread.reshaped(listed.shape()), dim, pool.axes[axis].input, taps);
  };
  const auto of_rows = [&](Term rows) {
    return back_along(0, rows, [&](Term) { return Term(emitter, operands[1]); });
  };
  return {back_along(1, {emitter, operands[0]}, of_rows).id()};
}

}  // namespace

ConvGeometry filter_grad_geometry(const Signature& op) {
  Type filter;
  return geometry_with_filter(op, filter);
}

Term add_rows(Term table, Term ids, Term rows, const Attrs& part) {
  Shape column = ids.shape();
  column.push_back(1);
  const Term places = ids.reshaped(column);
  Attrs attrs;
  for (const char* name : {"part_offset", "global_size"}) {
    if (part.has(name)) attrs.set(name, part.at(name));
  }
  return table.with("scatter_nd_add", {places, where(less(places.scalar(-1), places), rows)}, attrs);
}

void declare_backward_ops(OpDefs& ops) {
  ops.push_back({
      .name = "sum_rows",
      .summary =
          "A table of so many `rows`, each the sum of the `values` whose id names it. An id of -1 names "
          "none. "
          "It is the gradient of `embedding`; if it is `sparse`, its readers work on the rows alone where "
          "they can. Not a Paddle op.",
      .operands = {"ids", "values"},
      .attrs = with_part_attrs({{"rows", AttrKind::Int}, {"sparse", AttrKind::Bool, false}}),
      .traits = kExpandsLate,
      .infer = [](const Signature& op) { return Types{rows_type(op)}; },
      .rule = sum_rows_rule,
      .expand = expand_sum_rows,
      .examples = {"i64[$a, $b] in -1..$v, f32[$a, $b, $d] {rows = $v}"},
  });
  ops.push_back({
      .name = "to_selected_rows",
      .summary =
          "What `sum_rows` gives, as selected rows: one for each id but -1, in their order. Not a Paddle op.",
      .operands = {"ids", "values"},
      .attrs = {{"rows", AttrKind::Int}},
      .infer =
          [](const Signature& op) {
            return Types{{op.operand(1).dtype, rows_type(op).shape, ValueKind::SelectedRows}};
          },
  });
  ops.push_back({
      .name = "conv2d_filter_grad",
      .summary = "The gradient of the filter of a `conv2d` of x, from that of its result. Not a Paddle op.",
      .operands = {"x", "out_grad"},
      .attrs = {{"kernel_size", AttrKind::Ints},
                {"strides", AttrKind::Ints, Ints{1, 1}},
                {"paddings", AttrKind::Ints, Ints{0, 0}},
                {"dilations", AttrKind::Ints, Ints{1, 1}},
                {"groups", AttrKind::Int, 1},
                {"data_format", AttrKind::String, "NCHW"}},
      .traits = kExpandsLate | kSumsProducts,
      .infer = infer_filter_grad,
      .rule = filter_grad_rule,
      .expand = expand_filter_grad,
      .channels_last = ChannelsLast::OperandsOnly,
      .to_channels_last = move_data_format,
      .flops =
          [](const Signature&, const LocalShapes& local) {
            return 2 * elements_of(local.operands[1]) *
                   elements_of({local.results[0].begin() + 1, local.results[0].end()});
          },
      .examples =
          {"f32[$n, $i, $h, $w], f32[$n, $o, $h, $w] {kernel_size = [3, 3], paddings = [1, 1]}",
           R"(f32[$n, 7, 6, $c], f32[$n, 3, 2, $c] {kernel_size = [3, 2], strides = [2, 3], groups = $c, data_format = "NHWC"})",
           "f32[$n, 4, 6, $w], f32[$n, 6, 4, $w] {kernel_size = [2, 1], dilations = [2, 1], groups = 2}"},
  });
  ops.push_back({
      .name = "max_pool2d_grad",
      .summary = "The gradient of the x of a `pool2d` by max, from that of its result. Each window's goes to "
                 "its first "
                 "largest element. Not a Paddle op.",
      .operands = {"x", "out_grad"},
      .attrs = pool_attrs(),
      .traits = kExpandsLate,
      .infer = infer_max_pool_grad,
      .rule = max_pool_grad_rule,
      .expand = expand_max_pool_grad,
      .channels_last = ChannelsLast::WithAll,
      .to_channels_last = move_data_format,
      .examples =
          {"f32[$n, $c, 7, 6], f32[$n, $c, 4, 3] {kernel_size = [3, 3], strides = [2, 2], paddings = [1, 1]}",
           R"(f32[$n, 5, 7, $c], f32[$n, 2, 3, $c] {kernel_size = [2, 3], adaptive = true, data_format = "NHWC"})"},
  });
}

}  // namespace pirogue
