// The ops that store weights in few bits, and those that `fuse` makes to read them so.

#include "ir/ops/narrow.h"

#include <algorithm>
#include <bit>

#include "ir/ops/support.h"

namespace pirogue {
namespace {

constexpr std::string_view kFormatNames[] = {"bf16", "f16", "i8", "int8", "int6", "int4"};  // by NarrowFormat

NarrowFormat block_format_of(const Signature& op) {
  const std::optional<NarrowFormat> format = narrow_format_of(op.attrs);
  if (!format || !is_quantized(*format)) fail("its format must be int8, int6 or int4");
  return *format;
}

int depth_axis(const Signature& op) { return wrap_axis(op.attrs.integer("axis"), 2); }

void require_known_matrix(const Signature& op) {
  require_rank(op, 0, 2);
  if (!op.operand(0).is_static() || !op.runtime_attrs.empty()) fail("its sizes and attributes must be known");
}

Types infer_quantize(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  require_known_matrix(op);
  return {stored_layout(op).type()};
}

Types infer_dequantize(const Signature& op) {
  require_dtype(op, 0, {DType::U8});
  require_known_matrix(op);
  const NarrowLayout layout = stored_layout(op);
  if (layout.type().shape != op.operand(0).shape)
    fail("a depth of {} takes {} bytes a row, not {}", layout.depth, layout.panel_bytes(),
         op.operand(0).shape[1]);
  Shape shape(2, layout.columns);
  shape[depth_axis(op)] = layout.depth;
  return {{DType::F32, shape}};
}

// Blocks are cut from the whole depth, so that they are the same under every sharding.
Rule blocks_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  const bool quantizes = !op.attrs.has("depth");
  const int column_dim = 1 - depth_axis(op);
  rule.operands[0][quantizes ? column_dim : 0] =
      rule.results[0][quantizes ? 0 : column_dim] = {rule.add_factor(stored_layout(op).columns)};
  return rule;
}

Types infer_round_weight(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  const DType dtype = op.attrs.dtype("dtype");
  if (dtype != DType::F16 && dtype != DType::BF16) fail("its dtype must be f16 or bf16");
  return {{dtype, op.operand(0).shape}};
}

Types infer_narrow_embedding(const Signature& op) {
  Shape shape = op.operand(0).shape;
  shape.push_back(op.attrs.integer("depth"));
  return {{op.attrs.dtype("dtype"), shape}};
}

}  // namespace

std::string_view to_string(NarrowFormat format) { return kFormatNames[static_cast<size_t>(format)]; }

std::optional<NarrowFormat> narrow_format_of(const Attrs& attrs) {
  if (!attrs.has("format") || attrs.string("format").empty()) return std::nullopt;
  const auto* found = std::ranges::find(kFormatNames, attrs.string("format"));
  if (found == std::end(kFormatNames)) fail("there is no format '{}'", attrs.string("format"));
  return static_cast<NarrowFormat>(found - kFormatNames);
}

float block_scale(uint8_t code) { return std::bit_cast<float>((code << kBlockScaleShift) + kBlockScaleBias); }

NarrowLayout NarrowLayout::packed(NarrowFormat format, int64_t columns, int64_t depth, int64_t lead,
                                  int64_t panel_width) {
  // A cache line for a CPU's vectors, and a thread's widest load on a GPU.
  return {format, columns, depth, lead, std::max<int64_t>(panel_width, 1), panel_width > 0 ? 64 : 16};
}

NarrowLayout NarrowLayout::packed(const Attrs& attrs, int64_t columns, int64_t depth) {
  return packed(narrow_format_of(attrs).value(), columns, depth, attrs.integer("lead"),
                attrs.integer("panel_width"));
}

NarrowLayout stored_layout(const Signature& op) {
  const Shape& x = op.operand(0).shape;
  if (op.attrs.has("depth")) return {block_format_of(op), x[0], bounded_integer(op, "depth", 0)};
  return {block_format_of(op), x[1 - depth_axis(op)], x[depth_axis(op)]};
}

NarrowLayout packed_layout(const Signature& op) {
  return NarrowLayout::packed(op.attrs, element_count(op.attrs.ints("column_counts")),
                              element_count(op.attrs.ints("depth_counts")));
}

Ints strided_offsets(const Ints& counts, const Ints& strides) {
  Ints offsets = {0};
  for (size_t dim = 0; dim < counts.size(); ++dim) {
    Ints longer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < counts[dim]; ++i) longer.push_back(offset + i * strides[dim]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

void declare_narrow_ops(OpDefs& ops) {
  const AttrDef format = {"format", AttrKind::String}, axis = {"axis", AttrKind::Int, 1},
                name = {"name", AttrKind::String, ""}, lead = {"lead", AttrKind::Int},
                panel_width = {"panel_width", AttrKind::Int};
  ops.push_back({
      .name = "quantize_blocks",
      .summary =
          "A matrix in the `format` int8, int6 or int4, by blocks of 32 along `axis`: a row of bytes for "
          "each index of "
          "the other dim. An element that is not finite is an error, which names the weight `name`. "
          "Not a Paddle op.",
      .operands = {"x"},
      .attrs = {format, axis, name},
      .traits = kStandsForWeight | kStopsGradient | kMayTakeLong,
      .infer = infer_quantize,
      .rule = blocks_rule,
  });
  ops.push_back({
      .name = "dequantize_blocks",
      .summary =
          "The matrix, with `depth` elements along `axis`, that `quantize_blocks` has made x of. A "
          "product that "
          "reads it may round its other operand, by blocks, to 16 bits for int8 and to 8 for the others. "
          "Not a Paddle op.",
      .operands = {"x"},
      .attrs = {format, axis, {"depth", AttrKind::Int}},
      .traits = kStandsForWeight | kStopsGradient | kMayTakeLong,
      .infer = infer_dequantize,
      .rule = blocks_rule,
  });
  ops.push_back({
      .name = "round_weight",
      .summary =
          "x as f16 or bf16. An element that is then not finite is an error, which names the weight `name`. "
          "Not a Paddle op.",
      .operands = {"x"},
      .attrs = {{"dtype", AttrKind::DType}, name},
      .traits = kStandsForWeight | kStopsGradient,
      .infer = infer_round_weight,
      .rule = Rule::elementwise,
  });
  ops.push_back({
      .name = "pack_narrow",
      .summary = "A matrix of x's narrow weights, as ir/ops/narrow.h lays it out. Its columns and its depth "
                 "go through "
                 "x from `offset` on, by their counts and strides; a quantised x counts as `row_depth` "
                 "weights a row. "
                 "Each column is multiplied by `scale`, by its element of `scales`, and by its `factor`.",
      .operands = {"x", "scales?", "factors?"},
      .attrs = {format,
                lead,
                panel_width,
                {"offset", AttrKind::Int},
                {"row_depth", AttrKind::Int},
                {"column_counts", AttrKind::Ints},
                {"column_strides", AttrKind::Ints},
                {"depth_counts", AttrKind::Ints},
                {"depth_strides", AttrKind::Ints},
                {"scale", AttrKind::Float},
                {"scales_offset", AttrKind::Int},
                {"scales_strides", AttrKind::Ints}},
      .traits = kInternal,
      .infer = [](const Signature& op) { return Types{packed_layout(op).type()}; },
  });
  ops.push_back({
      .name = "narrow_embedding",
      .summary = "`embedding`, with the `rows` of its table as the columns of a `pack_narrow`.",
      .operands = {"x", "weights"},
      .attrs = with_part_attrs({format,
                                lead,
                                panel_width,
                                {"rows", AttrKind::Int},
                                {"depth", AttrKind::Int},
                                {"dtype", AttrKind::DType},
                                {"padding_idx", AttrKind::Int}}),
      .traits = kInternal | kKeepsLod,
      .infer = infer_narrow_embedding,
  });
}

}  // namespace pirogue
