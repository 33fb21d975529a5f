// Pooling in two dims.

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/limits.h"
#include "ir/ops/selection.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

// The inputs that the cells `outputs` of an adaptive pooling cover.
Range adaptive_inputs(const PoolGeometry::Whole& whole, Range outputs) {
  return {outputs.begin * whole.input / whole.output,
          (outputs.end * whole.input + whole.output - 1) / whole.output};
}

void resolve_adaptive(const Signature& op, int axis, PoolGeometry& pool) {
  SlidingAxis& sliding = pool.axes[axis];
  sliding.output = bounded_pair(op, "kernel_size", 1)[axis];
  pool.whole[axis] = {sliding.input, sliding.output, 0};
  element_count(Shape{sliding.input, sliding.output});  // `adaptive_inputs` multiplies them
  if (!op.attrs.has("part_of") || op.attrs.ints("part_of").empty()) return;
  require_length(op, "part_of", 6);
  const int64_t* part = &bounded_ints(op, "part_of", 0)[3 * axis];
  pool.whole[axis] = {part[0], part[1], part[2]};
  const Range outputs{part[2], part[2] + sliding.output};
  if (outputs.end > part[1] || !compatible(adaptive_inputs(pool.whole[axis], outputs).size(), sliding.input))
    fail("part_of = {} does not fit {}", to_string(op.attrs.at("part_of")), to_string(op.operand(0)));
}

void resolve_sliding(const Signature& op, int axis, PoolGeometry& pool) {
  SlidingAxis& sliding = pool.axes[axis];
  sliding.kernel = bounded_pair(op, "kernel_size", 1)[axis];
  sliding.stride = bounded_pair(op, "strides", 1)[axis];
  resolve_padding(op, axis, 0, sliding);
  resolve_output(sliding, op.attrs.flag("ceil_mode"));
  // Paddle's kernel knows one padding a dim, the first, and counts it at both ends.
  const bool stated = op.attrs.has("counted_after") && !op.attrs.ints("counted_after").empty();
  pool.counted_after[axis] = stated ? bounded_pair(op, "counted_after", 0)[axis] : sliding.pad_before;
}

Types infer_pool(const Signature& op) { return {pool_geometry(op).output.type(op.operand(0).dtype)}; }

bool has_places(const Signature& op) {
  return !op.attrs.ints("row_places").empty() || !op.attrs.ints("column_places").empty();
}

Types infer_pool_with_index(const Signature& op) {
  const PoolGeometry pool = pool_geometry(op);
  const Image& output = pool.output;
  for (int axis = 0; axis < 2 && has_places(op); ++axis) {
    const char* name = axis == 0 ? "row_places" : "column_places";
    const Ints& places = bounded_ints(op, name, 0);
    merge_dims(static_cast<int64_t>(places.size()), pool.input.spatial_size(axis),
               fmt::format("{} and x", name));
  }
  return {output.type(op.operand(0).dtype), output.type(DType::I32)};
}

void localize_adaptive(const PoolGeometry& pool, LocalOp& local) {
  Ints sizes;
  Ints part;
  for (int axis = 0; axis < 2; ++axis) {
    const Range outputs = local.results[0][pool.output.spatial_dim(axis)];
    const PoolGeometry::Whole& whole = pool.whole[axis];
    sizes.push_back(outputs.size());
    part.insert(part.end(), {whole.input, whole.output, whole.first_output + outputs.begin});
  }
  local.attrs.set("kernel_size", sizes);
  local.attrs.set("part_of", part);
}

void localize_sliding(const PoolGeometry& pool, LocalOp& local) {
  Ints strides;
  Ints paddings;
  Ints counted;
  for (int axis = 0; axis < 2; ++axis) {
    const Range outputs = local.results[0][pool.output.spatial_dim(axis)];
    const SlidingAxis part = sliding_part(pool.axes[axis], outputs).axis;
    SlidingAxis with_counted = pool.axes[axis];
    with_counted.input += pool.counted_after[axis];
    strides.push_back(part.stride);
    paddings.insert(paddings.end(), {part.pad_before, part.pad_after});
    counted.push_back(sliding_part(with_counted, outputs).axis.input - part.input);
  }
  local.attrs.set("strides", strides);
  local.attrs.set("paddings", paddings);
  if (local.attrs.has("padding_algorithm")) local.attrs.set("padding_algorithm", "EXPLICIT");
  local.attrs.set("ceil_mode", false);
  if (!pool.is_max && !pool.exclusive) local.attrs.set("counted_after", counted);
}

Rule pool_rule(const Signature& op) {
  const PoolGeometry pool = pool_geometry(op);
  Rule rule = channelwise_rule(op);
  if (!pool.is_max) rule.linear = {{0}};
  if (op.attrs.flag("global_pooling")) return rule;
  for (int axis = 0; axis < 2; ++axis) {
    add_windowed_dim(rule, op, pool.input.spatial_dim(axis), [pool, axis](Range range) {
      if (!pool.adaptive) return sliding_part(pool.axes[axis], range).inputs;
      const Range inputs{pool.cell(axis, range.begin).inputs.begin,
                         pool.cell(axis, range.end - 1).inputs.end};
      return part_of({Run{0, pool.axes[axis].input}}, inputs);
    });
  }
  rule.localize = [pool](LocalOp& local) {
    if (local.windowed) (pool.adaptive ? localize_adaptive : localize_sliding)(pool, local);
  };
  return rule;
}

// A rank holds only the rows and columns that its windows read, and is told where they lie in the plane.
Rule pool_with_index_rule(const Signature& op) {
  const Image input = image_operand(op);
  if (has_places(op) || op.attrs.flag("global_pooling") ||
      std::max(input.height, input.width) > kLongestListedDim ||
      input.height * input.width > std::numeric_limits<int32_t>::max()) {
    return channelwise_rule(op);
  }
  Rule rule = pool_rule(op);
  rule.results[1] = rule.results[0];
  rule.localize = [input, factors = rule.factors, dims = rule.results[0],
                   localize = rule.localize](LocalOp& local) {
    if (!local.windowed) return;
    localize(local);
    for (int axis = 0; axis < 2; ++axis) {
      const int dim = input.spatial_dim(axis);
      const int64_t stride = axis == 0 ? input.width : 1;
      Ints places;
      for (const Run& run : factors[dims[dim][0]].window(0, local.results[0][dim])) {
        for (int64_t i = 0; i < run.count; ++i) places.push_back((run.start + i * run.step) * stride);
      }
      local.attrs.set(axis == 0 ? "row_places" : "column_places", places);
    }
  };
  return rule;
}

// One window over the whole plane is a reduction, for which a split plane needs no gather.
Values expand_pool(Emitter& emitter, const Signature& op, const Values& operands) {
  const PoolGeometry pool = pool_geometry(op);
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t size = pool.axes[axis].input;
    if (pool.axes[axis].output != 1 || size == 0) return {};
    if (size == kDynamic) continue;  // only a global or adaptive pool then knows that it has one output
    const PoolCell cell = pool.cell(axis, 0);
    if (cell.inputs.size() != size || (!pool.is_max && cell.divisor != size)) return {};
  }
  const Ints plane = {pool.input.spatial_dim(0), pool.input.spatial_dim(1)};
  return {emitter.emit(pool.is_max ? "max" : "mean", operands, {{"axis", plane}, {"keepdim", true}})};
}

}  // namespace

PoolCell PoolGeometry::cell(int axis, int64_t output_index) const {
  if (adaptive) {
    const int64_t first = whole[axis].first_output;
    const int64_t origin = adaptive_inputs(whole[axis], {first, first}).begin;
    const Range inputs = adaptive_inputs(whole[axis], {first + output_index, first + output_index + 1});
    return {{inputs.begin - origin, inputs.end - origin}, inputs.size()};
  }
  const SlidingAxis& sliding = axes[axis];
  const int64_t begin = output_index * sliding.stride - sliding.pad_before;
  const int64_t end = begin + sliding.kernel;
  const Range inputs{std::clamp<int64_t>(begin, 0, sliding.input),
                     std::clamp<int64_t>(end, 0, sliding.input)};
  const int64_t counted = std::max<int64_t>(std::min(end, sliding.input + counted_after[axis]) - begin, 0);
  return {inputs, exclusive ? inputs.size() : counted};
}

PoolGeometry pool_geometry(const Signature& op) {
  PoolGeometry pool{.input = image_operand(op)};
  require_float(op, 0);
  if (op.attrs.has("pooling_type")) {
    const std::string& type = op.attrs.string("pooling_type");
    if (type != "max" && type != "avg") fail("pooling_type must be max or avg, not '{}'", type);
    pool.is_max = type == "max";
    pool.exclusive = op.attrs.flag("exclusive");
  }
  const bool global = op.attrs.flag("global_pooling");
  pool.adaptive = op.attrs.flag("adaptive") && !global;
  for (int axis = 0; axis < 2; ++axis) {
    SlidingAxis& sliding = pool.axes[axis];
    sliding.input = pool.input.spatial_size(axis);
    if (global) {
      sliding.kernel = sliding.input;
      sliding.output = 1;
    } else if (op.is_runtime("kernel_size")) {
      sliding.output = kDynamic;
    } else {
      (pool.adaptive ? resolve_adaptive : resolve_sliding)(op, axis, pool);
    }
  }
  pool.output = pool.input;
  pool.output.height = pool.axes[0].output;
  pool.output.width = pool.axes[1].output;
  return pool;
}

std::vector<AttrDef> pool_attrs() {
  return {{"kernel_size", AttrKind::Ints},           {"strides", AttrKind::Ints, Ints{1, 1}},
          {"paddings", AttrKind::Ints, Ints{0, 0}},  {"ceil_mode", AttrKind::Bool, false},
          {"exclusive", AttrKind::Bool, true},       {"data_format", AttrKind::String, "NCHW"},
          {"pooling_type", AttrKind::String, "max"}, {"global_pooling", AttrKind::Bool, false},
          {"adaptive", AttrKind::Bool, false},       {"padding_algorithm", AttrKind::String, "EXPLICIT"},
          {"counted_after", AttrKind::Ints, Ints{}}, {"part_of", AttrKind::Ints, Ints{}}};
}

void declare_pool_ops(OpDefs& ops) {
  ops.push_back({
      .name = "pool2d",
      .summary =
          "The maximum or average of each window. With `adaptive`, `kernel_size` is the result's size. The "
          "average of a window that holds only padding is 0. `counted_after` and `part_of` are set in a "
          "rank's program, to place its part in the whole.",
      .operands = {"x"},
      .attrs = pool_attrs(),
      .attr_operands = {"kernel_size"},
      .traits = kNeedsPixels | kExpandsAnySize,
      .infer = infer_pool,
      .rule = pool_rule,
      .expand = expand_pool,
      .gradient = gradients::of_pool,
      .in_half = InHalf::WithOperands,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_data_format,
      .examples =
          {"f32[2, $c, $h, $w] {kernel_size = [3, 3], strides = [2, 2], paddings = [1, 1]}",
           "f32[$n, 2, 12, $w] {kernel_size = [4, 2], strides = [3, 3], paddings = [1, 2, 1, 0], "
           "ceil_mode = true, exclusive = false, pooling_type = \"avg\"}",
           "f32[2, $h, $w, $c] {kernel_size = [3, 2], padding_algorithm = \"SAME\", pooling_type = \"avg\", "
           "data_format = \"NHWC\"}",
           "f32[1, 2, $h, 3] {kernel_size = [$k, 2], strides = [$s, 1], paddings = [$p, $q, 0, 1], ceil_mode "
           "= true, exclusive = false, pooling_type = \"avg\"}",
           "f32[2, 3, $h, $w] {kernel_size = [$p, $q], adaptive = true, pooling_type = \"avg\"}",
           "f32[$n, $c, $h, 3] {kernel_size = [1, 1], global_pooling = true}"},
  });
  ops.push_back({
      .name = "max_pool2d_with_index",
      .summary = "The maximum of each window, and the place in its plane of the first element that has it. "
                 "`part_of`, `row_places` and `column_places` are set in a rank's program, to place its part "
                 "in the whole.",
      .operands = {"x"},
      .attrs = {{"kernel_size", AttrKind::Ints},
                {"strides", AttrKind::Ints, Ints{1, 1}},
                {"paddings", AttrKind::Ints, Ints{0, 0}},
                {"global_pooling", AttrKind::Bool, false},
                {"adaptive", AttrKind::Bool, false},
                {"ceil_mode", AttrKind::Bool, false},
                {"part_of", AttrKind::Ints, Ints{}},
                {"row_places", AttrKind::Ints, Ints{}},
                {"column_places", AttrKind::Ints, Ints{}}},
      .traits = kNeedsPixels,
      .infer = infer_pool_with_index,
      .rule = pool_with_index_rule,
      .gradient = gradients::of_pool_with_index,
      .examples =
          {"f32[$n, $c, 7, $w] {kernel_size = [3, 2], strides = [2, 2], paddings = [1, 1]}",
           "f32[1, 2, $h, $w] {kernel_size = [1, 2], strides = [$s, 3], paddings = [0, 1], ceil_mode = true}",
           "f32[$n, 2, $h, $w] {kernel_size = [3, 2], adaptive = true}"},
  });
}

}  // namespace pirogue
