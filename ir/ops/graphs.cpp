// Messages along the edges of a graph, and other ops that follow indices from row to row.

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

// The two index operands from `first` on, which give each edge's source and destination.
int64_t edge_count(const Signature& op, int first) {
  for (int operand = 0; operand < first; ++operand) {
    require_domain(op, operand, Domain::Real);
    require_same_dtype(op, 0, operand);
    wrap_axis(0, op.operand(operand).rank());
  }
  for (const int operand : {first, first + 1}) {
    require_domain(op, operand, Domain::Index);
    require_rank(op, operand, 1);
  }
  return merge_dims(op.operand(first).shape[0], op.operand(first + 1).shape[0],
                    "the numbers of sources and of destinations");
}

// The first `count` operands broadcast after their first dims.
Types rows_of_messages(const Signature& op, int count, int64_t rows) {
  Shape shape;
  for (int operand = 0; operand < count; ++operand)
    shape = broadcast_shapes(shape, without_dim(op.operand(operand).shape, 0));
  shape.insert(shape.begin(), rows);
  return {{op.operand(0).dtype, shape}};
}

std::string_view message_op_of(const Signature& op) {
  const std::string& name = op.attrs.string("message_op");
  if (name != "ADD" && name != "MUL") fail("there is no message_op '{}'", name);
  return name == "ADD" ? "add" : "multiply";
}

const char* edge_reduction_of(const Signature& op) {
  const std::string& name = op.attrs.string("reduce_op");
  if (name != "SUM" && name != "MEAN" && name != "MIN" && name != "MAX")
    fail("there is no reduce_op '{}'", name);
  return name == "SUM" ? "add" : name == "MEAN" ? "mean" : name == "MIN" ? "amin" : "amax";
}

Term rows_at(Term x, Term nodes) { return x.with("gather", {checked_within(nodes, x.shape()[0])}); }

Term message_of(Term x, Term y, const Signature& op) {
  const auto aligned = [&](Term rows) {
    Shape shape = rows.shape();
    shape.insert(shape.begin() + 1, op.result().rank() - rows.rank(), 1);
    return rows.reshaped(shape);
  };
  return aligned(x).with(message_op_of(op), {aligned(y)});
}

Term received(Term messages, Term destinations, const Signature& op) {
  const int64_t nodes = op.result().shape[0];
  const std::string& reduction = op.attrs.string("reduce_op");
  Shape column(messages.rank(), 1);
  // Whole rows are added far faster than single elements are put.
  if (reduction == "SUM" || (reduction == "MEAN" && is_float(messages.dtype()))) {
    const Term places = checked_within(destinations, nodes),
               sums = summed_at(messages.widened(), 0, places, nodes);
    if (reduction == "SUM") return sums.cast(messages.dtype());
    column[0] = nodes;
    const Term one = sums.scalar(1), counts = summed_at(one.expanded(places.shape()), 0, places, nodes);
    return (sums / counts.with("maximum", {one}).reshaped(column)).cast(messages.dtype());
  }
  column[0] = messages.shape()[0];
  return messages.zeros(op.result().shape)
      .with("put_along_axis",
            {checked_within(destinations, op.result().shape[0]).reshaped(column).expanded(messages.shape()),
             messages},
            {{"axis", 0}, {"reduce", edge_reduction_of(op)}, {"include_self", false}});
}

template <int kOperands>
Types infer_receiving(const Signature& op) {
  const int64_t edges = edge_count(op, kOperands);
  edge_reduction_of(op);
  if (kOperands == 2) {
    message_op_of(op);
    merge_dims(op.operand(1).shape[0], edges, "the numbers of y's rows and of edges");
  }
  if (op.is_runtime("out_size")) return rows_of_messages(op, kOperands, kDynamic);
  require_length(op, "out_size", 1);
  const int64_t asked = op.attrs.ints("out_size")[0];
  return rows_of_messages(op, kOperands, asked > 0 ? asked : op.operand(0).shape[0]);
}

Term send_u_recv_of(const Terms& x, const Signature& op) { return received(rows_at(x[0], x[1]), x[2], op); }

Term send_ue_recv_of(const Terms& x, const Signature& op) {
  return received(message_of(rows_at(x[0], x[2]), x[1], op), x[3], op);
}

Types infer_send_uv(const Signature& op) {
  message_op_of(op);
  return rows_of_messages(op, 2, edge_count(op, 2));
}

Term send_uv_of(const Terms& x, const Signature& op) {
  return message_of(rows_at(x[0], x[2]), rows_at(x[1], x[3]), op);
}

Types infer_gather_tree(const Signature& op) {
  require_domain(op, 0, Domain::Index);
  require_same_dtype(op, 0, 1);
  require_rank(op, 0, 3);
  if (!compatible(op.operand(0).shape, op.operand(1).shape))
    fail("the parents {} do not fit {}", to_string(op.operand(1)), to_string(op.operand(0)));
  return {op.operand(0)};
}

// Each round doubles how many steps back from the last one the beams are known.
Term gather_tree_of(const Terms& x, const Signature& op) {
  if (op.result().size() == 0) return x[0].op("assign");
  const Shape shape = x[0].shape();
  const int64_t steps = shape[0];
  const auto taken = [](Term from, Term beams) {
    return from.with("take_along_axis", {beams}, {{"axis", 2}});
  };
  const Term same = x[1].counting(shape[2], 2, 3).expanded({1, shape[1], shape[2]});
  Term beams = of_all("concat", {checked_within(x[1].sliced(0, 1, steps), shape[2]), same}, {{"axis", 0}});
  for (int64_t distance = 1; distance < steps; distance *= 2) {
    const Term composed = taken(beams.sliced(0, 0, steps - distance), beams.sliced(0, distance, steps));
    beams = of_all("concat", {composed, beams.sliced(0, steps - distance, steps)}, {{"axis", 0}});
  }
  return taken(x[0], beams);
}

}  // namespace

void declare_graphs_ops(OpDefs& ops) {
  const AttrDef message_op = {"message_op", AttrKind::String, "ADD"},
                reduce_op = {"reduce_op", AttrKind::String, "SUM"},
                out_size = {"out_size", AttrKind::Ints, Ints{0}};
  ops.push_back({
      .name = "send_u_recv",
      .summary = "For each node, the SUM, MEAN, MIN or MAX of the rows of x at the sources of the edges that "
                 "end there, or zeros. There are `out_size` nodes, or as many as x has rows.",
      .operands = {"x", "sources", "destinations"},
      .attrs = {reduce_op, out_size},
      .attr_operands = {"out_size"},
      .infer = infer_receiving<1>,
      .expand = by_formula<send_u_recv_of>,
      .examples = {"f32[$v, $a], i64[$n] in 0..$v, i64[$n] in 0..$v",
                   R"(f32[$v, $a], i32[$n] in 0..$v, i32[$n] in 0..3 {out_size = [3]})",
                   R"(f32[$v, 2], i64[$n] in 0..$v, i64[$n] in 0..$v {reduce_op = "MEAN"})"},
  });
  ops.push_back({
      .name = "send_ue_recv",
      .summary = "The same, where each edge's own row of y is first added (ADD) or multiplied in (MUL).",
      .operands = {"x", "y", "sources", "destinations"},
      .attrs = {message_op, reduce_op, out_size},
      .attr_operands = {"out_size"},
      .infer = infer_receiving<2>,
      .expand = by_formula<send_ue_recv_of>,
      .examples =
          {"f32[$v, $a], f32[$n, 1], i64[$n] in 0..$v, i64[$n] in 0..$v",
           R"(f32[$v, 2, $a], f32[$n, $a], i32[$n] in 0..$v, i32[$n] in 0..$v {message_op = "MUL", reduce_op = "MEAN"})"},
  });
  ops.push_back({
      .name = "send_uv",
      .summary = "For each edge, its source's row of x plus (ADD) or times (MUL) its destination's row of y.",
      .operands = {"x", "y", "sources", "destinations"},
      .attrs = {message_op},
      .infer = infer_send_uv,
      .expand = by_formula<send_uv_of>,
      .examples = {"f32[$v, $a], f32[$v, $a], i64[$n] in 0..$v, i64[$n] in 0..$v",
                   R"(f32[$v, $a], f32[$v, 1], i32[$n] in 0..$v, i32[$n] in 0..$v {message_op = "MUL"})"},
  });
  ops.push_back({
      .name = "gather_tree",
      .summary = "The texts of a beam search, from the [steps, batch, beams] of its tokens and of the beams "
                 "that each continued.",
      .operands = {"ids", "parents"},
      .infer = infer_gather_tree,
      .expand = by_formula<gather_tree_of>,
      .examples = {"i64[$s, $a, $b], i64[$s, $a, $b] in 0..$b", "i32[6, 1, 3] in 0..9, i32[6, 1, 3] in 0..3"},
  });
}

}  // namespace pirogue
