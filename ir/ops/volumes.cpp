// Windows over volumes, which are written with those over planes.

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

// One of a volume's three dims.
struct VolumeAxis {
  int64_t input, kernel, stride, dilation, before, after, output;
};

std::string text_of(const Signature& op, const char* name, const char* otherwise) {
  return op.attrs.has(name) ? op.attrs.string(name) : otherwise;
}

class Volume {
 public:
  Volume(const Signature& op, const Ints& kernel)
      : channels_last_(text_of(op, "data_format", "NCDHW").ends_with('C')) {
    require_like_floats(op);
    require_rank(op, 0, 5);
    const std::string format = text_of(op, "data_format", "NCDHW"),
                      algorithm = text_of(op, "padding_algorithm", "EXPLICIT");
    if (format != "NDHWC" && format != "NHWC" && format != "NCDHW" && format != "NCHW" &&
        format != "AnyLayout")
      fail("there is no data_format '{}'", format);
    if (algorithm != "EXPLICIT" && algorithm != "SAME" && algorithm != "VALID")
      fail("there is no padding_algorithm '{}'", algorithm);
    const Ints &strides = bounded_ints(op, "strides", 1), &paddings = bounded_ints(op, "paddings", 0);
    const Ints dilations =
        op.attrs.has("dilations") && algorithm != "SAME" ? bounded_ints(op, "dilations", 1) : Ints(3, 1);
    if (kernel.size() != 3 || strides.size() != 3 || dilations.size() != 3 ||
        (paddings.size() != 3 && paddings.size() != 6))
      fail("it needs a size, a stride and a dilation for each of three dims, and three paddings or six");
    const bool is_padded = algorithm == "EXPLICIT";
    for (size_t dim = 0; dim < 3; ++dim) {
      VolumeAxis& axis = axes[dim] = {op.operand(0).shape[dim + (channels_last_ ? 1 : 2)],
                                      kernel[dim],
                                      strides[dim],
                                      dilations[dim],
                                      is_padded ? paddings[paddings.size() == 3 ? dim : 2 * dim] : 0,
                                      is_padded ? paddings[paddings.size() == 3 ? dim : 2 * dim + 1] : 0,
                                      kDynamic};
      if (axis.input == kDynamic || axis.kernel == kDynamic) continue;
      if (algorithm == "SAME") {
        const int64_t total =
            std::max<int64_t>((axis.input - 1) / axis.stride * axis.stride + axis.kernel - axis.input, 0);
        std::tie(axis.before, axis.after) = std::pair(total / 2, total - total / 2);
      }
      const int64_t room =
          axis.input + axis.before + axis.after - scaled_dim(axis.kernel - 1, axis.dilation, 1);
      const bool rounds_up = op.attrs.has("ceil_mode") && op.attrs.flag("ceil_mode");
      // A pool's window may be larger than its input.
      axis.output =
          room <= (op.attrs.has("ceil_mode") ? -axis.stride : -1) || axis.kernel == 0 || axis.input == 0
              ? 0
              : (room + (rounds_up ? axis.stride - 1 : 0)) / axis.stride + 1;
    }
  }

  int64_t channels(const Signature& op) const { return op.operand(0).shape[channels_last_ ? 4 : 1]; }
  Types result(const Signature& op, int64_t channels) const {
    Shape shape = {op.operand(0).shape[0]};
    for (const VolumeAxis& axis : axes) {
      if (axis.output == 0 || axis.input == 0)
        fail("its window does not fit in {}", to_string(op.operand(0)));
      shape.push_back(axis.output);
    }
    shape.insert(shape.begin() + (channels_last_ ? 4 : 1), channels);
    return {{op.operand(0).dtype, shape}};
  }
  Term to_channels_first(Term x) const { return channels_last_ ? with_dim_moved(x, 4, 1) : x; }
  Term from_channels_first(Term x) const { return channels_last_ ? with_dim_moved(x, 1, 4) : x; }

  VolumeAxis axes[3]{};

 private:
  bool channels_last_;
};

Volume convolved_volume(const Signature& op) {
  require_rank(op, 1, 5);
  return {op, Ints(op.operand(1).shape.begin() + 2, op.operand(1).shape.end())};
}

Types infer_conv3d(const Signature& op) {
  const Volume volume = convolved_volume(op);
  const Shape& filter = op.operand(1).shape;
  merge_dims(volume.channels(op), scaled_dim(filter[1], bounded_integer(op, "groups", 1)),
             "the channels of the input and of the filter's groups");
  return volume.result(op, filter[0]);
}

// Each result's plane is an image, whose channels are those of all the planes under its window.
Term conv3d_of(const Terms& x, const Signature& op) {
  const Volume volume = convolved_volume(op);
  const auto& [deep, down, across] = volume.axes;
  const int64_t batch = x[0].shape()[0], outputs = x[1].shape()[0], channels = volume.channels(op);
  const Term planes =
      padded(volume.to_channels_first(x[0]), 2, deep.before, deep.after)
          .with("gather", {index_grid(x[0], 0, deep.output, deep.stride, deep.kernel, deep.dilation)},
                {{"axis", 2}})
          .reshaped({batch, channels, deep.output, deep.kernel, down.input, across.input});
  const Term images = with_dim_moved(planes, 2, 1)
                          .reshaped({batch * deep.output, channels * deep.kernel, down.input, across.input});
  const Term y = images.with(
      "conv2d", {x[1].reshaped({outputs, x[1].shape()[1] * deep.kernel, down.kernel, across.kernel})},
      {{"strides", Ints{down.stride, across.stride}},
       {"dilations", Ints{down.dilation, across.dilation}},
       {"paddings", Ints{down.before, down.after, across.before, across.after}},
       {"groups", op.attrs.integer("groups")}});
  return volume.from_channels_first(
      with_dim_moved(y.reshaped({batch, deep.output, outputs, down.output, across.output}), 1, 2));
}

bool is_adaptive(const Signature& op) { return op.attrs.flag("adaptive") || op.attrs.flag("global_pooling"); }

Volume pooled_volume(const Signature& op) {
  Volume volume(op, bounded_ints(op, "kernel_size", 1));
  for (VolumeAxis& axis : volume.axes) {
    if (is_adaptive(op)) axis.output = axis.kernel = op.attrs.flag("global_pooling") ? 1 : axis.kernel;
  }
  return volume;
}

Types infer_pool3d(const Signature& op) {
  const Volume volume = pooled_volume(op);
  return volume.result(op, volume.channels(op));
}

// A largest value and a mean over a box can both be taken plane by plane, and then across the planes.
Term pool3d_of(const Terms& x, const Signature& op) {
  const Volume volume = pooled_volume(op);
  const auto& [deep, down, across] = volume.axes;
  const auto pooled = [&](Term images, const VolumeAxis& first, const VolumeAxis& second) {
    Attrs attrs = {{"kernel_size", Ints{first.kernel, second.kernel}},
                   {"strides", Ints{first.stride, second.stride}},
                   {"paddings", Ints{first.before, first.after, second.before, second.after}},
                   {"adaptive", is_adaptive(op)}};
    for (const char* name : {"ceil_mode", "exclusive", "pooling_type"}) attrs.set(name, op.attrs.at(name));
    return images.op("pool2d", attrs);
  };
  const int64_t batch = x[0].shape()[0], channels = volume.channels(op), pixels = down.output * across.output;
  const Term planes = pooled(
      volume.to_channels_first(x[0]).reshaped({batch, channels * deep.input, down.input, across.input}), down,
      across);
  const Term y = pooled(planes.reshaped({batch, channels, deep.input, pixels}), deep,
                        {pixels, is_adaptive(op) ? pixels : 1, 1, 1, 0, 0, pixels});
  return volume.from_channels_first(y.reshaped({batch, channels, deep.output, down.output, across.output}));
}

Types infer_pool3d_with_index(const Signature& op) {
  const Type largest = infer_pool3d(op)[0];
  if (op.attrs.ints("paddings").size() != 3) fail("it needs three paddings");
  return {largest, {DType::I32, largest.shape}};
}

Terms pool3d_with_index_of(const Terms& x, const Signature& op) {
  const Volume volume = pooled_volume(op);
  const auto& [deep, down, across] = volume.axes;
  Emitter& emitter = x[0].emitter();
  const auto pooled = [&](Term images, const VolumeAxis& first, const VolumeAxis& second) {
    return terms_of(
        emitter,
        emitter.emit_all("max_pool2d_with_index", {images.id()},
                         {{"kernel_size", Ints{first.kernel, second.kernel}},
                          {"strides", Ints{first.stride, second.stride}},
                          {"paddings", is_adaptive(op) ? Ints{0, 0} : Ints{first.before, second.before}},
                          {"adaptive", is_adaptive(op)},
                          {"ceil_mode", op.attrs.flag("ceil_mode")}}));
  };
  const int64_t batch = x[0].shape()[0], channels = volume.channels(op), pixels = down.output * across.output;
  const Terms planes =
      pooled(x[0].reshaped({batch, channels * deep.input, down.input, across.input}), down, across);
  const Terms boxes = pooled(planes[0].reshaped({batch, channels, deep.input, pixels}), deep,
                             {pixels, is_adaptive(op) ? pixels : 1, 1, 1, 0, 0, pixels});
  const Term plane = boxes[1].with("floor_divide", {boxes[1].scalar(static_cast<double>(pixels))});
  const Term within = planes[1]
                          .reshaped({batch, channels, deep.input, pixels})
                          .with("take_along_axis", {plane}, {{"axis", 2}});
  const Term none = plane.scalar(-1), is_filled = both(less(none, plane), less(none, within));
  const Term places =
      where(is_filled, plane * plane.scalar(static_cast<double>(down.input * across.input)) + within, none);
  return {boxes[0].reshaped(op.result().shape), places.reshaped(op.result().shape)};
}

Volume spread_volume(const Signature& op) {
  Volume volume = convolved_volume(op);
  if (op.attrs.string("padding_algorithm") == "SAME") fail("SAME padding is unsupported");
  const Ints &extras = bounded_ints(op, "output_padding", 0), &sizes = bounded_ints(op, "output_size", 1);
  for (const char* name : {"output_padding", "output_size"}) {
    if (!op.attrs.ints(name).empty()) require_length(op, name, 3);
  }
  for (int dim = 0; dim < 3; ++dim) {
    VolumeAxis& axis = volume.axes[dim];
    if (axis.input == kDynamic || axis.kernel == kDynamic || axis.input == 0 || axis.kernel == 0) continue;
    const int64_t least =
        scaled_dim(axis.input - 1, axis.stride, scaled_dim(axis.kernel - 1, axis.dilation, 1)) - axis.before -
        axis.after;
    axis.output = !sizes.empty() ? sizes[dim] : least + (extras.empty() ? 0 : extras[dim]);
    if (least < 1 || axis.output < least || axis.output >= least + std::max(axis.stride, axis.dilation))
      fail("a dim of {} cannot become {}", axis.input, axis.output);
    axis.after -= axis.output - least;
  }
  return volume;
}

Types infer_conv3d_transpose(const Signature& op) {
  const Volume volume = spread_volume(op);
  const Shape& filter = op.operand(1).shape;
  merge_dims(volume.channels(op), filter[0], "the channels of the input and of the filter");
  return volume.result(op, scaled_dim(filter[1], bounded_integer(op, "groups", 1)));
}

// Each plane gives one for each of the filter's, and those are summed at their depths.
Term conv3d_transpose_of(const Terms& x, const Signature& op) {
  const Volume volume = spread_volume(op);
  const auto& [deep, down, across] = volume.axes;
  const int64_t batch = x[0].shape()[0], channels = volume.channels(op), groups = op.attrs.integer("groups"),
                each = x[1].shape()[1];
  const Term images = with_dim_moved(volume.to_channels_first(x[0]), 2, 1)
                          .reshaped({batch * deep.input, channels, down.input, across.input});
  const Term planes = images.with("conv2d_transpose",
                                  {x[1].reshaped({channels, each * deep.kernel, down.kernel, across.kernel})},
                                  {{"strides", Ints{down.stride, across.stride}},
                                   {"dilations", Ints{down.dilation, across.dilation}},
                                   {"paddings", Ints{down.before, down.after, across.before, across.after}},
                                   {"groups", groups}});
  const Term by_channel =
      with_dim_moved(
          planes.reshaped({batch, deep.input, groups * each, deep.kernel, down.output, across.output}), 1, 2)
          .reshaped({batch, groups * each, deep.input * deep.kernel, down.output, across.output});
  const Term depths = index_grid(x[0], 0, deep.input, deep.stride, deep.kernel, deep.dilation);
  const int64_t end = deep.before + deep.output;
  return volume.from_channels_first(
      summed_at(by_channel, 2, depths, end + std::max<int64_t>(deep.after, 0)).sliced(2, deep.before, end));
}

}  // namespace

void declare_volumes_ops(OpDefs& ops) {
  const AttrDef strides = {"strides", AttrKind::Ints, Ints{1, 1, 1}},
                paddings = {"paddings", AttrKind::Ints, Ints{0, 0, 0}},
                algorithm = {"padding_algorithm", AttrKind::String, "EXPLICIT"},
                format = {"data_format", AttrKind::String, "NCDHW"};
  ops.push_back({
      .name = "conv3d",
      .summary = "As `conv2d`, over a depth too.",
      .operands = {"x", "filter"},
      .attrs = {strides,
                paddings,
                algorithm,
                {"groups", AttrKind::Int, 1},
                {"dilations", AttrKind::Ints, Ints{1, 1, 1}},
                format},
      .infer = infer_conv3d,
      .expand = by_formula<conv3d_of>,
      .examples =
          {"f32[1, 2, $d, 3, 2], f32[2, 2, 3, 2, 1] {paddings = [1, 0, 0]}",
           "f32[$n, 2, 5, 2, 2], f32[2, 1, 2, 1, 2] {strides = [2, 1, 1], groups = 2, dilations = [2, 1, 1]}",
           "f32[1, $d, 2, 3, 2], f32[1, 2, 2, 2, 2] {strides = [2, 1, 2], padding_algorithm = \"SAME\", "
           "data_format = \"NDHWC\"}"},
  });
  ops.push_back({
      .name = "pool3d",
      .summary = "As `pool2d`, over a depth too.",
      .operands = {"x"},
      .attrs = {{"kernel_size", AttrKind::Ints},
                strides,
                paddings,
                {"ceil_mode", AttrKind::Bool, false},
                {"exclusive", AttrKind::Bool, true},
                format,
                {"pooling_type", AttrKind::String, "max"},
                {"global_pooling", AttrKind::Bool, false},
                {"adaptive", AttrKind::Bool, false},
                algorithm},
      .infer = infer_pool3d,
      .expand = by_formula<pool3d_of>,
      .examples =
          {"f32[1, $c, 3, 3, 2] {kernel_size = [2, 2, 2], strides = [2, 2, 1], ceil_mode = true}",
           "f32[1, 1, $d, 3, 2] {kernel_size = [3, 2, 1], paddings = [1, 1, 0], pooling_type = \"avg\"}",
           "f32[1, 5, 3, 2, $c] {kernel_size = [2, 2, 1], data_format = \"NDHWC\", pooling_type = \"avg\", "
           "adaptive = true}"},
  });
  ops.push_back({
      .name = "max_pool3d_with_index",
      .summary = "As `max_pool2d_with_index`, over a depth too.",
      .operands = {"x"},
      .attrs = {{"kernel_size", AttrKind::Ints},
                strides,
                paddings,
                {"global_pooling", AttrKind::Bool, false},
                {"adaptive", AttrKind::Bool, false},
                {"ceil_mode", AttrKind::Bool, false}},
      .infer = infer_pool3d_with_index,
      .expand = by_formula<pool3d_with_index_of>,
      .examples = {"f32[1, $c, 3, 3, 2] {kernel_size = [2, 2, 2], strides = [2, 1, 1], paddings = [1, 0, 0]}",
                   "f32[1, 1, 5, $h, 3] {kernel_size = [2, 1, 2], adaptive = true}"},
  });
  ops.push_back({
      .name = "conv3d_transpose",
      .summary = "As `conv2d_transpose`, over a depth too. SAME padding is unsupported.",
      .operands = {"x", "filter"},
      .attrs = {strides,
                paddings,
                {"output_padding", AttrKind::Ints, Ints{}},
                {"output_size", AttrKind::Ints, Ints{}},
                algorithm,
                {"groups", AttrKind::Int, 1},
                {"dilations", AttrKind::Ints, Ints{1, 1, 1}},
                format},
      .infer = infer_conv3d_transpose,
      .expand = by_formula<conv3d_transpose_of>,
      .examples =
          {"f32[1, 2, $d, 2, 1], f32[2, 1, 3, 1, 2] {strides = [2, 2, 1], paddings = [1, 0, 0], "
           "output_padding = [1, 1, 0], groups = 2}",
           R"(f32[$n, 2, 1, 2, 2], f32[2, 2, 2, 2, 1] {dilations = [2, 1, 1], data_format = "NHWC"})"},
  });
}

}  // namespace pirogue
