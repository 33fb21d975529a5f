// Rewrites ops into the few forms that `fuse` looks for: a product of two matrices, a forward convolution,
// and multiplications and additions. What it does to weights is ordinary ops, which run at load.

#include <algorithm>

#include "ir/ops/sliding.h"
#include "ir/ops/subscripts.h"
#include "ir/ops/support.h"
#include "passes/fuse/huge_factors.h"
#include "passes/fuse/support.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

// An operand or result of a product, without its unit dims: a letter and a size for each dim that is left.
struct Term {
  std::string letters;
  Shape sizes;

  Term(const std::string& subscripts, const Shape& shape) {
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == 1) continue;
      letters += subscripts[dim];
      sizes.push_back(shape[dim]);
    }
  }

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }

  Shape sizes_of(const std::string& some) const {
    Shape shape;
    for (const char letter : some) shape.push_back(sizes[letters.find(letter)]);
    return shape;
  }
  int64_t count_of(const std::string& some) const { return element_count(sizes_of(some)); }

  // `value`, whose dims these are, with them in the order `wanted`.
  ValueId arranged(Emitter& emitter, ValueId value, const std::string& wanted) const {
    if (wanted == letters) return value;
    Ints order;
    for (const char letter : wanted) order.push_back(static_cast<int64_t>(letters.find(letter)));
    return permuted(emitter, reshape_to(emitter, value, sizes), order);
  }
};

// The part that each letter plays in [batch, rows, depth] times [batch, depth, columns].
struct Roles {
  std::string batch, rows, depth, columns;
};

// Nothing if the product takes a diagonal, or sums a letter that only one operand has.
std::optional<Roles> roles_of(const Term& x, const Term& y, const Term& result) {
  Roles roles;
  for (const char letter : result.letters) {
    (!y.has(letter) ? roles.rows : x.has(letter) ? roles.batch : roles.columns) += letter;
  }
  for (const char letter : x.letters) {
    if (y.has(letter) && !result.has(letter) && roles.depth.find(letter) == std::string::npos)
      roles.depth += letter;
  }
  const size_t shared = roles.batch.size() + roles.depth.size();
  if (x.letters.size() != shared + roles.rows.size() || y.letters.size() != shared + roles.columns.size()) {
    return std::nullopt;
  }
  return roles;
}

// A matmul, bmm or einsum as one matmul of two dims, or of three if both operands have a batch.
std::optional<ValueId> lower_product(const Op& op, Emitter& emitter, bool weights_come_first) {
  const Subscripts subscripts = subscripts_of(signature_of(emitter.module(), op));
  const size_t left = weights_come_first ? 1 : 0, right = 1 - left;
  const Term x(subscripts.operands[left], emitter.type(op.operands[left]).shape);
  const Term y(subscripts.operands[right], emitter.type(op.operands[right]).shape);
  const Term result(subscripts.result, emitter.type(op.results[0]).shape);
  const std::optional<Roles> roles = roles_of(x, y, result);
  if (!roles) return std::nullopt;
  const bool transposed = y.letters == roles->batch + roles->columns + roles->depth;
  const std::string y_order = transposed ? y.letters : roles->batch + roles->depth + roles->columns;
  // The kernel of matmul reads batches in place.
  if (op.name != "einsum" && (!roles->batch.empty() || y_order != y.letters)) return std::nullopt;

  const auto matrix = [&](ValueId value, int64_t height, int64_t width) {
    return reshape_to(
        emitter, value,
        roles->batch.empty() ? Shape{height, width} : Shape{x.count_of(roles->batch), height, width});
  };
  const int64_t depth = x.count_of(roles->depth), columns = y.count_of(roles->columns);
  const ValueId a = matrix(x.arranged(emitter, op.operands[left], roles->batch + roles->rows + roles->depth),
                           x.count_of(roles->rows), depth);
  const ValueId b = matrix(y.arranged(emitter, op.operands[right], y_order), transposed ? columns : depth,
                           transposed ? depth : columns);
  const std::string made = roles->batch + roles->rows + roles->columns;
  return Term(made, result.sizes_of(made))
      .arranged(emitter, emitter.emit("matmul", {a, b}, {{"transpose_y", transposed}}), result.letters);
}

// x * factor + shift, with one of each for a channel.
std::optional<ValueId> lower_batch_norm(const Op& op, Emitter& emitter) {
  const Signature signature = signature_of(emitter.module(), op);
  if (!uses_stored_statistics(signature)) return std::nullopt;
  if (signature.operand(0).shape[channel_dim_of(signature)] == kDynamic) return std::nullopt;
  const auto term = [&](int operand) { return cast_to(emitter, op.operands[operand], DType::F32); };
  ValueId factor =
      emitter.emit("rsqrt", {emitter.emit("scale", {term(2)}, {{"bias", op.attrs.at("epsilon")}})});
  if (signature.has(3)) factor = emitter.emit("multiply", {factor, term(3)});
  const ValueId bias = signature.has(4) ? term(4) : emitter.scalar(0.0, DType::F32);
  const ValueId shift = emitter.emit("subtract", {bias, emitter.emit("multiply", {term(1), factor})});
  Shape per_channel(signature.operand(0).rank() - channel_dim_of(signature), 1);
  per_channel[0] = signature.operand(1).size();
  const auto fitted = [&](ValueId value) {
    return reshape_to(emitter, cast_to(emitter, value, signature.result().dtype), per_channel);
  };
  const ValueId scaled = emitter.emit("multiply", {op.operands[0], fitted(factor)});
  return emitter.emit("add", {scaled, fitted(shift)});
}

// With no stride it is a convolution with the filter turned round. Depthwise, zeros between the pixels make
// it so.
std::optional<ValueId> lower_to_convolution(const Op& op, const ConvGeometry& conv, Emitter& emitter) {
  const SlidingAxis &down = conv.axes[0], &across = conv.axes[1];
  Ints paddings;
  for (const SlidingAxis& axis : conv.axes) {
    paddings.insert(paddings.end(), {axis.span() - 1 - axis.pad_before,
                                     axis.output + axis.pad_before - axis.input * axis.stride});
  }
  if (std::ranges::min(paddings) < 0) return std::nullopt;
  ValueId x = op.operands[0];
  if (down.stride > 1 || across.stride > 1) {
    x = reshape_to(emitter, x, {conv.input.batch * down.input, 1, across.input, 1, conv.input.channels});
    x = emitter.emit("pad", {x},
                     {{"paddings", Ints{0, 0, 0, down.stride - 1, 0, 0, 0, across.stride - 1, 0, 0}}});
    x = reshape_to(
        emitter, x,
        {conv.input.batch, down.input * down.stride, across.input * across.stride, conv.input.channels});
  }
  const int64_t inputs = conv.input.channels / conv.groups, outputs = conv.output.channels / conv.groups;
  ValueId filter =
      reshape_to(emitter, op.operands[1], {conv.groups, inputs, outputs, down.kernel * across.kernel});
  if (down.kernel * across.kernel > 1) filter = emitter.emit("flip", {filter}, {{"axis", Ints{3}}});
  filter = reshape_to(emitter, permuted(emitter, filter, {0, 2, 1, 3}),
                      {conv.output.channels, inputs, down.kernel, across.kernel});
  return emitter.emit("conv2d", {x, filter},
                      {{"paddings", paddings},
                       {"dilations", Ints{down.dilation, across.dilation}},
                       {"groups", conv.groups},
                       {"data_format", "NHWC"}});
}

// With stride s, output s * y + r of a transposed convolution meets only the taps r, s + r and so on, at the
// inputs y, y - 1 and so on. So one forward convolution makes every phase r as channels, which are then woven
// into the plane.
std::optional<ValueId> lower_transposed_convolution(const Op& op, Emitter& emitter) {
  const ConvGeometry conv = conv_transpose_geometry(signature_of(emitter.module(), op));
  if (!conv.input.channels_last) return std::nullopt;
  const int64_t phases = conv.axes[0].stride * conv.axes[1].stride;
  constexpr int64_t kMostPhases = 4;  // beyond which the zeros cost too much
  if (phases == 1 || (conv.groups > 1 && phases <= kMostPhases)) {
    if (const std::optional<ValueId> result = lower_to_convolution(op, conv, emitter)) return result;
  }
  if (conv.groups != 1) return std::nullopt;
  Ints taps, strides, blocks, paddings, starts, ends;
  Ints filter_paddings = {0, 0, 0, 0};
  for (const SlidingAxis& axis : conv.axes) {
    if (axis.dilation != 1 || axis.pad_before < 0) return std::nullopt;
    taps.push_back((axis.kernel + axis.stride - 1) / axis.stride);
    strides.push_back(axis.stride);
    starts.push_back(axis.pad_before);
    ends.push_back(axis.pad_before + axis.output);
    blocks.push_back(std::max(axis.input, (ends.back() + axis.stride - 1) / axis.stride));
    paddings.insert(paddings.end(), {taps.back() - 1, blocks.back() - axis.input});
    filter_paddings.insert(filter_paddings.end(), {0, taps.back() * axis.stride - axis.kernel});
  }
  const int64_t inputs = conv.input.channels, outputs = conv.output.channels;
  ValueId filter = emitter.emit("pad", {op.operands[1]}, {{"paddings", filter_paddings}});
  filter = reshape_to(emitter, filter, {inputs, outputs, taps[0], strides[0], taps[1], strides[1]});
  filter = permuted(emitter, emitter.emit("flip", {filter}, {{"axis", Ints{2, 4}}}), {3, 5, 1, 0, 2, 4});
  filter = reshape_to(emitter, filter, {strides[0] * strides[1] * outputs, inputs, taps[0], taps[1]});

  ValueId y =
      emitter.emit("conv2d", {op.operands[0], filter}, {{"paddings", paddings}, {"data_format", "NHWC"}});
  y = reshape_to(emitter, y, {conv.input.batch * blocks[0], blocks[1], strides[0], strides[1] * outputs});
  y = reshape_to(emitter, permuted(emitter, y, {0, 2, 1, 3}),
                 {conv.input.batch, blocks[0] * strides[0], blocks[1] * strides[1], outputs});
  if (emitter.type(y).shape == emitter.type(op.results[0]).shape) return y;
  return emitter.emit("slice", {y}, {{"axes", Ints{1, 2}}, {"starts", starts}, {"ends", ends}});
}

}  // namespace

void lower_for_fusion(Module& module, const PassContext& context) {
  if (!context.target.fuses) return;
  const std::vector<bool> huge = find_huge_factors(module, {FusesAs::BatchNorm}, context.load);
  const std::vector<bool> load_time = find_load_time_values(module);
  // The rewriter replaces operands before it shows an op, so the choice is noted by the op's result.
  std::vector<bool> weights_come_first(module.values.size());
  walk(module.body, [&](const Op& op) {
    if (op.def->fuses_as != FusesAs::MatrixProduct) return;
    weights_come_first[op.results[0]] = load_time[op.operands[0]] && !load_time[op.operands.back()];
  });
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    const FusesAs role = op.def->fuses_as;
    if (context.sizes == Sizes::Open && role != FusesAs::BatchNorm) return std::nullopt;
    if (!is_fusable(module, op, context.target, context.sizes)) return std::nullopt;
    std::optional<ValueId> result;
    if (role == FusesAs::BatchNorm) {
      if (!huge[op.results[0]]) result = lower_batch_norm(op, emitter);
    } else if (op.name == "conv2d_transpose") {
      result = lower_transposed_convolution(op, emitter);
    } else if (role == FusesAs::MatrixProduct && op.operands.size() == 2) {
      result = lower_product(op, emitter, weights_come_first[op.results[0]]);
    }
    return result ? std::optional(Values{as_replacement_of(emitter, *result, op.results[0])}) : std::nullopt;
  });
}

}  // namespace pirogue
