#include "kernels/common/sampling.h"

#include "ir/op_def.h"
#include "ir/support/error.h"

namespace pirogue {

GridSample::GridSample(const Signature& op)
    : images(op.operand(0).shape[0]),
      channels(op.operand(0).shape[1]),
      height(op.operand(0).shape[2]),
      width(op.operand(0).shape[3]),
      points(op.result().shape[2] * op.result().shape[3]),
      nearest(op.attrs.string("mode") == "nearest"),
      align_corners(op.attrs.flag("align_corners")),
      reflects(op.attrs.string("padding_mode") == "reflection"),
      clamps(op.attrs.string("padding_mode") != "zeros"),
      halves_away(op.attrs.flag("halves_away")) {}

RoiAlign::RoiAlign(const Signature& op)
    : images(op.operand(0).shape[0]),
      channels(op.operand(0).shape[1]),
      height(op.operand(0).shape[2]),
      width(op.operand(0).shape[3]),
      boxes(op.result().shape[0]),
      bins_down(op.result().shape[2]),
      bins_across(op.result().shape[3]),
      scale(static_cast<float>(op.attrs.number("spatial_scale"))),
      sampling_ratio(op.attrs.integer("sampling_ratio")),
      aligned(op.attrs.flag("aligned")) {}

std::vector<int64_t> RoiAlign::offsets_of_boxes(const Signature& op) {
  if (op.has(2)) return {};
  const Lod& lod = op.operand(1).lod;
  if (lod.empty() || lod.back().size() != op.operand(0).shape[0] + 1)
    fail("without boxes_num, the boxes need sequence offsets with a sequence for each image");
  return lod.back();
}

}  // namespace pirogue
