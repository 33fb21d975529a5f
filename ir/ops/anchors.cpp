// The boxes that detectors lay over an image, to start from.

#include <algorithm>
#include <cmath>

#include "ir/host_tensor.h"
#include "ir/ops/limits.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

constexpr size_t kMostPriors = 4096;  // for one place

// 1, then each new ratio and, with `flip`, its inverse.
Floats aspect_ratios(const Signature& op) {
  Floats ratios = {1};
  for (const double ratio : op.attrs.floats("aspect_ratios")) {
    if (!(ratio > 0)) fail("an aspect ratio must be above 0, not {}", ratio);
    if (std::any_of(ratios.begin(), ratios.end(),
                    [&](double seen) { return std::fabs(seen - ratio) < 1e-6; }))
      continue;
    ratios.push_back(ratio);
    if (op.attrs.flag("flip")) ratios.push_back(1 / ratio);
  }
  return ratios;
}

struct Extent {
  double width;
  double height;
  double right = 0;  // how far its centre is from that of its place
  double down = 0;
};

// The priors around each place, in pixels.
std::vector<Extent> prior_extents(const Signature& op) {
  const Floats& least = op.attrs.floats("min_sizes");
  const Floats& most = op.attrs.floats("max_sizes");
  constexpr size_t kLongestList = 256;
  if (std::max(least.size(), op.attrs.floats("aspect_ratios").size()) > kLongestList)
    fail("it takes at most {} sizes and as many aspect ratios", kLongestList);
  if (!most.empty() && most.size() != least.size())
    fail("it has {} min_sizes but {} max_sizes", least.size(), most.size());
  const Floats ratios = aspect_ratios(op);
  std::vector<Extent> extents;
  for (size_t i = 0; i < least.size(); ++i) {
    const size_t first = extents.size();
    for (const double ratio : ratios)
      extents.push_back({least[i] * std::sqrt(ratio), least[i] / std::sqrt(ratio)});
    if (most.empty()) continue;
    const double side = std::sqrt(least[i] * most[i]);
    extents.insert(op.attrs.flag("min_max_aspect_ratios_order") ? extents.begin() + first + 1 : extents.end(),
                   {side, side});
  }
  return extents;
}

// Those of Faster R-CNN, whose sides are whole pixels at the size of one step.
std::vector<Extent> anchor_extents(const Signature& op) {
  const Floats& step = op.attrs.floats("stride");
  if (step.size() != 2) fail("stride must have 2 items, but is {}", to_string(op.attrs.at("stride")));
  if (op.attrs.floats("aspect_ratios").size() * op.attrs.floats("anchor_sizes").size() > kMostPriors)
    fail("it takes at most {} anchors for a place", kMostPriors);
  std::vector<Extent> extents;
  for (const double ratio : op.attrs.floats("aspect_ratios")) {
    const double width = std::round(std::sqrt(step[0] * step[1] / ratio)), height = std::round(width * ratio);
    for (const double size : op.attrs.floats("anchor_sizes"))
      extents.push_back({size / step[0] * width - 1, size / step[1] * height - 1});
  }
  return extents;
}

// How far apart the places are, across and down, and what a box's pixels are divided by.
struct PriorGrid {
  explicit PriorGrid(const Signature& op) {
    if (op.attrs.has("stride")) {
      std::ranges::copy(op.attrs.floats("stride"), step);
      for (const int side : {0, 1}) first[side] = op.attrs.number("offset") * (step[side] - 1);
      return;
    }
    const bool is_stated = op.attrs.number("step_w") != 0 && op.attrs.number("step_h") != 0;
    for (const int side : {0, 1}) {
      size[side] = static_cast<double>(op.operand(1).shape[3 - side]);
      step[side] = is_stated ? op.attrs.number(side == 0 ? "step_w" : "step_h")
                             : size[side] / static_cast<double>(op.operand(0).shape[3 - side]);
      first[side] = op.attrs.number("offset") * step[side];
    }
  }

  double first[2] = {};
  double step[2] = {};
  double size[2] = {1, 1};
};

// Each size is there on a square of `density` by `density` points around its place.
std::vector<Extent> dense_extents(const Signature& op) {
  const Floats &sizes = op.attrs.floats("fixed_sizes"), &ratios = op.attrs.floats("fixed_ratios");
  const Ints& densities = bounded_ints(op, "densities", 1);
  if (sizes.size() != densities.size())
    fail("it has {} fixed_sizes but {} densities", sizes.size(), densities.size());
  const PriorGrid grid(op);
  const double span = std::floor((grid.step[0] + grid.step[1]) / 2);
  std::vector<Extent> extents;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto place = [&](int64_t index) {
      return std::floor(span / static_cast<double>(densities[i])) * (static_cast<double>(index) + 0.5) -
             span / 2;
    };
    for (const double ratio : ratios) {
      for (int64_t point = 0; point < densities[i] * densities[i]; ++point) {
        if (extents.size() == kMostPriors) fail("it takes at most {} anchors for a place", kMostPriors);
        extents.push_back({sizes[i] * std::sqrt(ratio), sizes[i] / std::sqrt(ratio),
                           place(point % densities[i]), place(point / densities[i])});
      }
    }
  }
  return extents;
}

using ExtentsOf = std::vector<Extent> (*)(const Signature&);

template <ExtentsOf kExtents>
Types infer_priors(const Signature& op) {
  const Image features = image_operand(op);
  require_float(op, 0);
  if (op.has(1)) require_rank(op, 1, 4);
  if (op.attrs.floats("variances").size() != 4)
    fail("variances must have 4 items, but is {}", to_string(op.attrs.at("variances")));
  return Types(2, {op.operand(0).dtype, {features.height, features.width, std::ssize(kExtents(op)), 4}});
}

// Only the operands' shapes matter, so both results are constants.
template <ExtentsOf kExtents>
Values expand_priors(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  const std::vector<Extent> extents = kExtents(op);
  const PriorGrid grid(op);
  const Type& type = op.result();
  if (type.size() > kLargestTable)
    fail("its boxes {} would have more than {} numbers", to_string(type), kLargestTable);
  Floats boxes;
  for (int64_t row = 0; row < type.shape[0] && type.size() > 0; ++row) {
    for (int64_t column = 0; column < type.shape[1]; ++column) {
      for (const Extent& extent : extents) {
        for (const double side : {-0.5, 0.5}) {
          boxes.push_back((grid.first[0] + column * grid.step[0] + extent.right + side * extent.width) /
                          grid.size[0]);
          boxes.push_back((grid.first[1] + row * grid.step[1] + extent.down + side * extent.height) /
                          grid.size[1]);
        }
      }
    }
  }
  for (size_t edge = 0; edge < boxes.size(); ++edge) {
    if (op.attrs.has("densities"))
      boxes[edge] = edge % 4 < 2 ? std::max(boxes[edge], 0.0) : std::min(boxes[edge], 1.0);
    if (op.attrs.has("clip") && op.attrs.flag("clip")) boxes[edge] = std::clamp(boxes[edge], 0.0, 1.0);
  }
  const ValueId variances =
      emitter.constant(converted(Tensor::of({4}, op.attrs.floats("variances")), type.dtype));
  return {emitter.constant(converted(Tensor::of(type.shape, boxes), type.dtype)),
          emitter.emit("expand", {variances}, {{"shape", type.shape}})};
}

}  // namespace

void declare_anchors_ops(OpDefs& ops) {
  ops.push_back({
      .name = "prior_box",
      .summary =
          "The anchors of SSD for each place of the input, as fractions of the image, and their variances.",
      .operands = {"input", "image"},
      .attrs = {{"min_sizes", AttrKind::Floats},
                {"max_sizes", AttrKind::Floats, Floats{}},
                {"aspect_ratios", AttrKind::Floats, Floats{}},
                {"variances", AttrKind::Floats, Floats{0.1, 0.1, 0.2, 0.2}},
                {"flip", AttrKind::Bool, true},
                {"clip", AttrKind::Bool, true},
                {"step_w", AttrKind::Float, 0.0},
                {"step_h", AttrKind::Float, 0.0},
                {"offset", AttrKind::Float, 0.5},
                {"min_max_aspect_ratios_order", AttrKind::Bool, false}},
      .infer = infer_priors<prior_extents>,
      .expand = expand_priors<prior_extents>,
      .examples = {"f32[1, 2, $h, $w], f32[1, 3, 12, 16] {min_sizes = [2.0], max_sizes = [5.0], "
                   "aspect_ratios = [2.0]}"},
  });
  const AttrDef variances = {"variances", AttrKind::Floats, Floats{0.1, 0.1, 0.2, 0.2}},
                offset = {"offset", AttrKind::Float, 0.5};
  ops.push_back({
      .name = "density_prior_box",
      .summary = "The same, with each of `fixed_sizes` on a square of so many points as its density says.",
      .operands = {"input", "image"},
      .attrs = {{"fixed_sizes", AttrKind::Floats},
                {"fixed_ratios", AttrKind::Floats},
                {"densities", AttrKind::Ints},
                variances,
                {"clip", AttrKind::Bool, true},
                {"step_w", AttrKind::Float, 0.0},
                {"step_h", AttrKind::Float, 0.0},
                offset},
      .infer = infer_priors<dense_extents>,
      .expand = expand_priors<dense_extents>,
      .examples = {"f32[1, 2, $h, $w], f32[1, 3, 12, 16] {fixed_sizes = [4.0], fixed_ratios = [2.0], "
                   "densities = [2]}"},
  });
  ops.push_back({
      .name = "anchor_generator",
      .summary = "The anchors of Faster R-CNN for each place of the input, in pixels, and their variances.",
      .operands = {"input"},
      .attrs = {{"anchor_sizes", AttrKind::Floats},
                {"aspect_ratios", AttrKind::Floats},
                variances,
                {"stride", AttrKind::Floats, Floats{16, 16}},
                offset},
      .infer = infer_priors<anchor_extents>,
      .expand = expand_priors<anchor_extents>,
      .examples = {"f32[1, 2, $h, $w] {anchor_sizes = [32.0], aspect_ratios = [0.5, 1.0]}"},
  });
}

}  // namespace pirogue
