#include "ir/ops/sliding.h"

#include <numeric>

#include "ir/ops/limits.h"
#include "ir/ops/selection.h"
#include "ir/ops/support.h"

namespace pirogue {

Type Image::type(DType dtype) const {
  return {dtype,
          channels_last ? Shape{batch, height, width, channels} : Shape{batch, channels, height, width}};
}

bool is_channels_last(const Signature& op) {
  if (!op.attrs.has("data_format")) return false;
  const std::string& format = op.attrs.string("data_format");
  if (format != "NCHW" && format != "NHWC" && format != "AnyLayout")
    fail("data_format must be NCHW or NHWC, not '{}'", format);
  return format == "NHWC";
}

Image image_operand(const Signature& op) {
  require_dense(op);
  require_rank(op, 0, 4);
  const Shape& x = op.operand(0).shape;
  return is_channels_last(op) ? Image{x[0], x[3], x[1], x[2], true} : Image{x[0], x[1], x[2], x[3], false};
}

void require_pixels(const Signature& op) {
  const Image image = image_operand(op);
  if (image.batch != 0 && (image.height == 0 || image.width == 0))
    fail("the images of {} have no pixels", to_string(op.operand(0)));
}

void resolve_padding(const Signature& op, int axis, int64_t least, SlidingAxis& sliding) {
  const std::string algorithm =
      op.attrs.has("padding_algorithm") ? op.attrs.string("padding_algorithm") : "EXPLICIT";
  if (algorithm == "EXPLICIT") {
    const Ints& paddings = bounded_ints(op, "paddings", least);
    if (paddings.size() != 2 && paddings.size() != 4)
      fail("paddings must have 2 or 4 items, but is {}", list_string(paddings));
    sliding.pad_before = paddings[paddings.size() == 2 ? axis : 2 * axis];
    sliding.pad_after = paddings[paddings.size() == 2 ? axis : 2 * axis + 1];
  } else if (algorithm == "SAME") {
    const int64_t outputs = (sliding.input + sliding.stride - 1) / sliding.stride;
    const int64_t total =
        std::max<int64_t>((outputs - 1) * sliding.stride + sliding.kernel - sliding.input, 0);
    sliding.pad_before = total / 2;
    sliding.pad_after = total - total / 2;
    sliding.dilation = 1;
  } else if (algorithm != "VALID") {
    fail("padding_algorithm must be EXPLICIT, SAME or VALID, not '{}'", algorithm);
  }
}

void resolve_output(SlidingAxis& sliding, bool round_up) {
  if (sliding.input == kDynamic || sliding.kernel == kDynamic) {
    sliding.output = kDynamic;
    return;
  }
  const int64_t padded = sliding.input + sliding.pad_before + sliding.pad_after;
  // Paddle's division truncates, so a window that overhangs by less than a stride still gives one output.
  sliding.output =
      padded == 0 ? 0 : (padded - sliding.span() + (round_up ? sliding.stride - 1 : 0)) / sliding.stride + 1;
  if (sliding.output <= 0 && padded != 0)
    fail("a window of {} does not fit an input of {}, padding included", sliding.span(), padded);
  if (sliding.output == 0) return;
  sliding.pad_after += std::max<int64_t>((sliding.output - 1) * sliding.stride + sliding.span() - padded, 0);
}

SlidingPart sliding_part(const SlidingAxis& sliding, Range outputs) {
  // The inputs that are read lie `step` apart. The part has them side by side, and no gaps between windows
  // unless there are very many: each gap costs a run.
  const int64_t step = sliding.kernel == 1 ? sliding.stride : std::gcd(sliding.stride, sliding.dilation);
  SlidingPart part{{}, {.output = outputs.size(), .kernel = sliding.kernel}};
  SlidingAxis& local = part.axis;
  local.dilation = sliding.kernel == 1 ? 1 : sliding.dilation / step;
  local.stride = sliding.stride / step;
  if (sliding.output <= kLongestListedDim) local.stride = std::min(local.stride, local.span());

  const auto read = [&](int64_t output, int64_t count) {
    const int64_t first = output * sliding.stride - sliding.pad_before;
    const auto count_below = [&](int64_t end) {
      return std::clamp<int64_t>((end - first + step - 1) / step, 0, count);
    };
    const int64_t before = count_below(0);
    const int64_t inside = count_below(sliding.input) - before;
    if (inside > 0) part.inputs.push_back({first + before * step, inside, step});
    local.pad_before += before;
    local.input += inside;
    local.pad_after += count - before - inside;
  };
  if (local.stride == sliding.stride / step) {
    read(outputs.begin, (outputs.size() - 1) * local.stride + local.span());
  } else {
    for (int64_t output = outputs.begin; output < outputs.end; ++output) read(output, local.span());
  }
  return part;
}

void add_windowed_dim(Rule& rule, const Signature& op, int dim, std::function<Window(Range)> window) {
  const int factor = rule.add_factor(op.result().shape[dim], FactorKind::Windowed);
  rule.factors[factor].window = [window = std::move(window)](int, Range range) { return window(range); };
  rule.operands[0][dim] = rule.results[0][dim] = {factor};
}

Rule channelwise_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  for (const int dim : {0, image_operand(op).channel_dim()}) {
    rule.operands[0][dim] = {rule.add_factor(op.operand(0).shape[dim])};
    for (TensorFactors& result : rule.results) result[dim] = rule.operands[0][dim];
  }
  return rule;
}

}  // namespace pirogue
