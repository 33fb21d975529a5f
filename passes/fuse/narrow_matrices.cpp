#include "passes/fuse/narrow_matrices.h"

#include <algorithm>

#include "ir/ops/narrow.h"
#include "ir/ops/support.h"
#include "passes/fuse/support.h"

namespace pirogue {
namespace {

std::optional<NarrowFormat> plain_format_of(DType dtype) {
  if (dtype == DType::BF16) return NarrowFormat::BF16;
  if (dtype == DType::F16) return NarrowFormat::F16;
  return dtype == DType::I8 ? std::optional(NarrowFormat::I8) : std::nullopt;
}

Ints each(const StridedRuns& runs, int64_t StridedRun::*field) {
  Ints values;
  for (const StridedRun& run : runs) values.push_back(run.*field);
  return values;
}

}  // namespace

NarrowMatrices::NarrowMatrices(const Module& module, const Target& target)
    : module_(module), target_(target) {
  if (!target.reads_narrow_weights) return;
  const auto is_narrow = [&](const Value& value) {
    return plain_format_of(value.type.dtype) || value.type.dtype == DType::U8;
  };
  if (std::ranges::none_of(module.values, is_narrow)) return;
  const std::vector<bool> at_load = find_load_time_values(module);
  walk(module.body, [&](const Op& op) {
    if (!op.results.empty() && at_load[op.results[0]]) views_.add(module, op);
  });
}

std::optional<WeightView> NarrowMatrices::narrow_view_of(ValueId matrix) const {
  ValueId first = matrix, narrow = kNoValue;
  bool stays_float = true;
  for (ValueId value = matrix; value != kNoValue; value = views_.step_back(value)) {
    first = value;
    if (narrow == kNoValue && module_.type(value).dtype != DType::F32) narrow = value;
    const Op* op = views_.maker(value);
    stays_float &=
        is_float(module_.type(value).dtype) &&
        (op == nullptr || op->def->fuses_as == FusesAs::Nothing || module_.type(value).dtype == DType::F32);
  }
  // To round a quantised weight to 16 bits as well would only add to its error.
  if (const Op* op = views_.maker(first); op != nullptr && op->name == "dequantize_blocks" && stays_float) {
    const NarrowLayout layout = stored_layout(signature_of(module_, *op));
    WeightView view(first, {layout.columns, layout.depth});
    if (wrap_axis(op->attrs.integer("axis"), 2) == 0) std::swap(view.dims[0], view.dims[1]);
    return views_.follow(module_, std::move(view), first, matrix);
  }
  if (narrow == kNoValue || narrow == matrix || !plain_format_of(module_.type(narrow).dtype))
    return std::nullopt;
  return views_.follow(module_, WeightView(narrow, module_.type(narrow).shape), narrow, matrix);
}

std::optional<NarrowMatrices::Packed> NarrowMatrices::pack(Emitter& emitter, ValueId matrix, int column_dim,
                                                           ValueId factors) const {
  const std::optional<WeightView> view =
      views_.maker(matrix) != nullptr ? narrow_view_of(matrix) : std::nullopt;
  if (!view) return std::nullopt;
  const StridedRuns columns = view->joined({column_dim}), depth = view->joined({1 - column_dim});
  if (std::ranges::any_of(depth, &StridedRun::scale_stride)) return std::nullopt;

  ValueId source = view->source;
  std::optional<NarrowFormat> format = plain_format_of(module_.type(source).dtype);
  int64_t row_depth = 0, lead = 0;
  if (!format) {
    // Each column must be one stretch of a stored row, and all the same stretch.
    const Op& blocks = *views_.maker(source);
    row_depth = blocks.attrs.integer("depth");
    const int64_t start = view->offset % row_depth;
    if (depth.size() != 1 || depth[0].stride != 1 || start + depth[0].count > row_depth ||
        std::ranges::any_of(columns, [&](const StridedRun& run) { return run.stride % row_depth != 0; }))
      return std::nullopt;
    std::tie(source, format, lead) =
        std::tuple(blocks.operands[0], narrow_format_of(blocks.attrs), start % kBlockDepth);
  }
  const Attrs layout = {{"format", std::string(to_string(format.value()))},
                        {"lead", lead},
                        {"panel_width", target_.panel_width}};
  Attrs attrs = {{"offset", view->offset},
                 {"row_depth", row_depth},
                 {"column_counts", each(columns, &StridedRun::count)},
                 {"column_strides", each(columns, &StridedRun::stride)},
                 {"depth_counts", each(depth, &StridedRun::count)},
                 {"depth_strides", each(depth, &StridedRun::stride)},
                 {"scale", view->scale},
                 {"scales_offset", view->scales_offset},
                 {"scales_strides", each(columns, &StridedRun::scale_stride)}};
  for (const auto& [name, value] : layout) attrs.set(name, value);
  return Packed{emitter.emit("pack_narrow", {source, view->scales, factors}, attrs), layout};
}

std::optional<Values> narrow_embedding_for(const Op& op, const NarrowMatrices& matrices, Emitter& emitter) {
  if (op.name != "embedding" || !is_plain(emitter.module(), op)) return std::nullopt;
  const Type table = emitter.type(op.operands[1]);
  if (accumulator_of(table.dtype) != DType::F32) return std::nullopt;
  emitter.set_location(op.location);
  std::optional<NarrowMatrices::Packed> packed = matrices.pack(emitter, op.operands[1], 0);
  if (!packed) return std::nullopt;
  Attrs& attrs = packed->attrs;
  for (const char* name : {"padding_idx", "part_offset", "global_size"}) attrs.set(name, op.attrs.at(name));
  attrs.set("rows", table.shape[0]);
  attrs.set("depth", table.shape[1]);
  attrs.set("dtype", table.dtype);
  return Values{emitter.emit("narrow_embedding", {op.operands[0], packed->weights}, attrs)};
}

}  // namespace pirogue
