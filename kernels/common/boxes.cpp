#include "kernels/common/boxes.h"

#include <algorithm>

#include "ir/op_def.h"

namespace pirogue {

BoxCoder::BoxCoder(const Signature& op)
    : rows_(op.result().shape[0]),
      columns_(op.result().shape[1]),
      encodes_(op.attrs.string("code_type") == "encode_center_size"),
      priors_by_row_(!encodes_ && op.attrs.integer("axis") == 1),
      pixel_(op.attrs.flag("box_normalized") ? 0.0 : 1.0),
      has_own_variances_(!op.has(1) || !op.attrs.floats("variance").empty()) {
  const Floats& given = op.attrs.floats("variance");
  std::copy_n(given.begin(), std::min(given.size(), std::size(variances_)), variances_);
}

YoloHead::YoloHead(const Signature& op)
    : images_(op.operand(0).shape[0]),
      channels_(op.operand(0).shape[1]),
      height_(op.operand(0).shape[2]),
      width_(op.operand(0).shape[3]),
      anchors_(static_cast<int64_t>(op.attrs.ints("anchors").size() / 2)),
      classes_(op.attrs.integer("class_num")),
      threshold_(op.attrs.number("conf_thresh")),
      downsampling_(op.attrs.number("downsample_ratio")),
      clips_(op.attrs.flag("clip_bbox")),
      scale_(op.attrs.number("scale_x_y")),
      iou_aware_(op.attrs.flag("iou_aware")),
      iou_factor_(op.attrs.number("iou_aware_factor")) {}

}  // namespace pirogue
