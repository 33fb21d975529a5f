// Ops that have kernels of their own, written with others, through which their gradients are taken.

#include <cmath>

#include "ir/gradients/gradients.h"
#include "ir/ops/recurrent.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue::gradients {
namespace {

Term item_of(Term list, int64_t index) {
  return list.sliced(0, index, index + 1).reshaped({list.shape().begin() + 1, list.shape().end()});
}

// The `index`th of `count` equal parts of the last dim.
Term gate_of(Term gates, int64_t index, int64_t count) {
  const int64_t width = gates.shape().back() / count;
  return gates.sliced(gates.rank() - 1, index * width, (index + 1) * width);
}

struct CellState {
  Term hidden;
  Term cell;  // of an LSTM
};

CellState next_state(RnnGeometry::Mode mode, Term from_input, Term from_hidden, CellState state) {
  using enum RnnGeometry::Mode;
  const Term sums = from_input + from_hidden;
  if (mode == Tanh || mode == Relu) return {sums.op(mode == Tanh ? "tanh" : "relu")};
  if (mode == Gru) {
    const Term reset = gate_of(sums, 0, 3).op("sigmoid"), update = gate_of(sums, 1, 3).op("sigmoid");
    const Term candidate = (gate_of(from_input, 2, 3) + reset * gate_of(from_hidden, 2, 3)).op("tanh");
    return {candidate + update * (state.hidden - candidate)};
  }
  const auto gate = [&](int index, const char* activation) { return gate_of(sums, index, 4).op(activation); };
  const Term cell = gate(1, "sigmoid") * state.cell + gate(0, "sigmoid") * gate(2, "tanh");
  return {gate(3, "sigmoid") * cell.op("tanh"), cell};
}

// Gives its outputs, and leaves its last state in `state`.
Term run_cell(const RnnGeometry& rnn, int64_t cell, Term x, const Terms& operands, CellState& state) {
  const auto projected = [&](Term value, int which) {
    return value.with("matmul", {operands[rnn.weight(cell) + which]}, {{"transpose_y", true}}) +
           operands[rnn.bias(cell) + which];
  };
  const Term inputs = projected(x, 0), lengths = operands[RnnGeometry::kLengths];
  Terms outputs(rnn.steps);
  for (int64_t turn = 0; turn < rnn.steps; ++turn) {
    const int64_t step = cell % rnn.directions == 1 ? rnn.steps - 1 - turn : turn;
    CellState next = next_state(rnn.mode, item_of(inputs, step), projected(state.hidden, 1), state);
    outputs[step] = next.hidden;
    if (lengths) {
      const Term goes_on = less(lengths.scalar(static_cast<double>(step)), lengths.reshaped({rnn.batch, 1}));
      outputs[step] = where(goes_on, next.hidden);
      next = {where(goes_on, next.hidden, state.hidden),
              next.cell ? where(goes_on, next.cell, state.cell) : Term()};
    }
    state = next;
  }
  return of_all("stack", outputs);
}

// The images [n, c, h, w] at the points [n, p], as [n, c, p]. They are zero beyond their borders.
Term at_pixels(Term images, Term rows, Term columns) {
  const Shape& shape = images.shape();
  const auto within = [](Term places, int64_t size) {
    return places.op("clip", {{"min", 0}, {"max", size - 1}});
  };
  const Term row = within(rows, shape[2]), column = within(columns, shape[3]);
  const Shape points = {shape[0], 1, rows.shape()[1]};
  const Term places =
      (row.cast(DType::I64) * static_cast<double>(shape[3]) + column.cast(DType::I64)).reshaped(points);
  const Term values =
      images.reshaped({shape[0], shape[1], shape[2] * shape[3]})
          .with("take_along_axis", {places.expanded({shape[0], shape[1], points[2]})}, {{"axis", 2}});
  return where(both(equal(row, rows), equal(column, columns)).reshaped(points), values);
}

Term between_pixels(Term images, Term rows, Term columns) {
  const Shape points = {rows.shape()[0], 1, rows.shape()[1]};
  const Term top = rows.op("floor"), left = columns.op("floor");
  const auto mixed = [&](Term first, Term second, Term share) {
    return first + (second - first) * share.reshaped(points);
  };
  const auto in_row = [&](Term row) {
    return mixed(at_pixels(images, row, left), at_pixels(images, row, left + 1), columns - left);
  };
  return mixed(in_row(top), in_row(top + 1), rows - top);
}

// From [-1, 1] to pixels.
Term grid_places(const Attrs& attrs, Term place, int64_t pixels) {
  const auto size = static_cast<double>(pixels);
  const double margin = attrs.flag("align_corners") ? 0 : 0.5, span = size - 1 + 2 * margin;
  Term from_edge = (place + 1) * (span / 2);
  const std::string& padding = attrs.string("padding_mode");
  if (padding == "zeros") return from_edge - margin;
  if (padding == "reflection" && span > 0)
    from_edge = span - (from_edge.op("abs").with("remainder", {place.scalar(2 * span)}) - span).op("abs");
  return (from_edge - margin).op("clip", {{"min", 0}, {"max", size - 1}});
}

}  // namespace

// In log2(n) steps of multiplication alone, so that zeros do no harm.
Values cumprod_by_doubling(Emitter& emitter, const Signature& op, const Values& operands) {
  Term x(emitter, operands[0]);
  const int axis = axis_of(op, "dim");
  const Shape shape = x.shape();
  if (x.rank() == 0) x = x.reshaped({1});
  const int64_t count = x.shape()[axis];
  const auto shifted = [&](Term value, int64_t by) {
    Ints paddings(2 * x.rank());
    const bool is_reverse = op.attrs.flag("reverse");
    paddings[2 * axis + (is_reverse ? 1 : 0)] = by;
    return value.sliced(axis, is_reverse ? by : 0, is_reverse ? count : count - by)
        .op("pad", {{"paddings", paddings}, {"pad_value", 1}});
  };
  if (op.attrs.flag("exclusive") && count > 0) x = shifted(x, 1);
  for (int64_t by = 1; by < count; by *= 2) x = x * shifted(x, by);
  return {x.reshaped(shape).id()};
}

Values unrolled_rnn(Emitter& emitter, const Signature& op, const Values& values) {
  const RnnGeometry rnn = rnn_geometry(op);
  const Terms operands = terms_of(emitter, values);
  Term x = operands[RnnGeometry::kInput];
  if (rnn.steps == 0)
    return {x.zeros(op.result().shape).id(), values[RnnGeometry::kHidden], values[RnnGeometry::kCell]};
  Terms hidden, cells;
  for (int64_t layer = 0; layer < rnn.layers; ++layer) {
    Terms outputs;
    for (int64_t cell = layer * rnn.directions; cell < (layer + 1) * rnn.directions; ++cell) {
      CellState state = {item_of(operands[RnnGeometry::kHidden], cell)};
      if (operands[RnnGeometry::kCell]) state.cell = item_of(operands[RnnGeometry::kCell], cell);
      outputs.push_back(run_cell(rnn, cell, x, operands, state));
      hidden.push_back(state.hidden);
      cells.push_back(state.cell);
    }
    x = of_all("concat", outputs, {{"axis", 2}});
  }
  return ids_of({x, of_all("stack", hidden), cells[0] ? of_all("stack", cells) : Term()});
}

Values unrolled_lstm(Emitter& emitter, const Signature& op, const Values& values) {
  const Terms operands = terms_of(emitter, values);
  const Term x = operands[0], weight = operands[3], bias = operands[4];
  const int64_t rows = x.shape()[0], width = weight.shape()[0];
  const Ints offsets = op.operand(0).lod.empty() ? Ints{0, rows} : op.operand(0).lod.back();
  const auto activated = [&](const char* which, Term value) {
    return op.attrs.string(which) == "identity" ? value : value.op(op.attrs.string(which));
  };
  const auto gate = [&](Term sums, int index, Term cell) {
    const Term sum = gate_of(sums, index, 4);
    return activated("gate_activation",
                     op.attrs.flag("use_peepholes") ? sum + cell * gate_of(bias, 3 + index, 7) : sum);
  };
  const Term inputs = x + bias.sliced(1, 0, 4 * width);
  Terms hidden(rows), cells(rows);
  for (int64_t sequence = 0; sequence + 1 < std::ssize(offsets); ++sequence) {
    const auto first = [&](Term given) {
      return given ? given.sliced(0, sequence, sequence + 1) : x.zeros({1, width});
    };
    CellState state = {first(operands[1]), first(operands[2])};
    for (int64_t at = offsets[sequence]; at < offsets[sequence + 1]; ++at) {
      const int64_t row =
          op.attrs.flag("is_reverse") ? offsets[sequence] + offsets[sequence + 1] - 1 - at : at;
      const Term sums = inputs.sliced(0, row, row + 1) + state.hidden.with("matmul", {weight});
      state.cell = cells[row] =
          activated("candidate_activation", gate_of(sums, 0, 4)) * gate(sums, 1, state.cell) +
          state.cell * gate(sums, 2, state.cell);
      state.hidden = hidden[row] = gate(sums, 3, state.cell) * activated("cell_activation", state.cell);
    }
  }
  return rows == 0 ? ids_of(Terms(2, x.zeros({0, width})))
                   : ids_of({of_all("concat", hidden), of_all("concat", cells)});
}

Values sequence_pool_by_slices(Emitter& emitter, const Signature& op, const Values& operands) {
  const Term x(emitter, operands[0]);
  const Ints& offsets = op.operand(0).lod.back();
  const std::string& type = op.attrs.string("pooltype");
  Terms pooled = {x.sliced(0, 0, 0)};
  for (size_t i = 0; i + 1 < offsets.size(); ++i) {
    const int64_t begin = offsets[i], end = offsets[i + 1];
    const auto length = static_cast<double>(end - begin);
    if (begin == end || type == "MAX") {
      pooled.push_back(x.sliced(0, begin, end).reduced(begin == end ? "sum" : "max", {0}));
    } else if (type == "FIRST" || type == "LAST") {
      pooled.push_back(type == "FIRST" ? x.sliced(0, begin, begin + 1) : x.sliced(0, end - 1, end));
    } else {
      pooled.push_back(x.sliced(0, begin, end).reduced("sum", {0}) / (type == "SUM"    ? 1
                                                                      : type == "SQRT" ? std::sqrt(length)
                                                                                       : length));
    }
  }
  return {of_all("concat", pooled).id()};
}

Values grid_sample_by_gathers(Emitter& emitter, const Signature& op, const Values& operands) {
  const Term x(emitter, operands[0]), grid(emitter, operands[1]);
  const auto places = [&](int coordinate) {
    const Term given = grid.sliced(3, coordinate, coordinate + 1)
                           .reshaped({grid.shape()[0], grid.shape()[1] * grid.shape()[2]});
    return grid_places(op.attrs, given, x.shape()[3 - coordinate]);
  };
  const Attrs rounding = {{"halves_away", op.attrs.at("halves_away")}};
  const Term sampled = op.attrs.string("mode") == "nearest"
                           ? at_pixels(x, places(1).op("round", rounding), places(0).op("round", rounding))
                           : between_pixels(x, places(1), places(0));
  return {sampled.reshaped(op.result().shape).id()};
}

Values deformable_conv_by_gathers(Emitter& emitter, const Signature& op, const Values& operands) {
  const ConvGeometry conv = deformable_conv_geometry(op);
  const Term x(emitter, operands[0]), offsets(emitter, operands[1]), filter(emitter, operands[2]);
  const int64_t groups = op.attrs.integer("deformable_groups"), images = conv.input.batch * groups;
  const int64_t taps = conv.axes[0].kernel * conv.axes[1].kernel,
                pixels = conv.output.height * conv.output.width;
  // By image, tap down, tap across, coordinate, row and column.
  const Term moves = offsets.reshaped(
      {images, conv.axes[0].kernel, conv.axes[1].kernel, 2, conv.output.height, conv.output.width});
  const auto places = [&](int axis) {
    const SlidingAxis& sliding = conv.axes[axis];
    const Term unmoved = x.counting(sliding.kernel, 1 + axis, 6) * static_cast<double>(sliding.dilation) +
                         x.counting(sliding.output, 4 + axis, 6) * static_cast<double>(sliding.stride) -
                         static_cast<double>(sliding.pad_before);
    return (moves.sliced(3, axis, axis + 1) + unmoved).reshaped({images, taps * pixels});
  };
  Term patches =
      between_pixels(x.reshaped({images, conv.input.channels / groups, conv.input.height, conv.input.width}),
                     places(0), places(1));
  if (op.has(3)) patches = patches * Term(emitter, operands[3]).reshaped({images, 1, taps * pixels});
  const int64_t depth = conv.input.channels / conv.groups * taps;
  const Term result = filter.reshaped({conv.groups, conv.output.channels / conv.groups, depth})
                          .with("matmul", {patches.reshaped({conv.input.batch, conv.groups, depth, pixels})});
  return {result.reshaped(op.result().shape).id()};
}

}  // namespace pirogue::gradients
