// What detectors do around their networks: box coding and non-maximum suppression.
// A box is [left, top, right, bottom].

#include "ir/ops/formula.h"
#include "ir/ops/lod.h"
#include "ir/ops/selection.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

void require_boxes(const Signature& op, int operand, int rank) {
  require_dense(op);
  require_float(op, operand);
  require_same_dtype(op, 0, operand);
  require_rank(op, operand, rank);
  if (!compatible(op.operand(operand).shape.back(), 4))
    fail("a box has 4 numbers, unlike those of {}", to_string(op.operand(operand)));
}

bool encodes(const Signature& op) {
  const std::string& type = op.attrs.string("code_type");
  if (type != "encode_center_size" && type != "decode_center_size")
    fail("code_type must be encode_center_size or decode_center_size, not '{}'", type);
  return type == "encode_center_size";
}

Types infer_box_coder(const Signature& op) {
  require_boxes(op, 0, 2);
  require_boxes(op, 2, encodes(op) ? 2 : 3);
  int64_t priors = op.operand(0).shape[0];
  const size_t variances = op.attrs.floats("variance").size();
  if (variances != 0 && (variances != 4 || op.has(1)))
    fail("variance must have 4 items, or none if prior_box_var is given");
  if (op.has(1)) {
    require_boxes(op, 1, 2);
    priors = merge_dims(priors, op.operand(1).shape[0], "the numbers of priors and variances");
  }
  Type result = op.operand(2);
  if (encodes(op)) return {{result.dtype, {result.shape[0], priors, 4}, ValueKind::Dense, result.lod}};
  const int64_t axis = op.attrs.integer("axis");
  if (axis != 0 && axis != 1) fail("axis must be 0 or 1, not {}", axis);
  result.shape[1 - axis] = merge_dims(result.shape[1 - axis], priors, "the numbers of targets and priors");
  return {result};
}

Rule box_coder_rule(const Signature& op) {
  if (encodes(op)) return Rule::einsum(op, "j_,j_,i_->ij_");
  return Rule::einsum(op, op.attrs.integer("axis") == 0 ? "j_,j_,ij_->ij_" : "i_,i_,ij_->ij_");
}

Types infer_yolo_box(const Signature& op) {
  const Image x = image_operand(op);
  require_float(op, 0);
  require_dtype(op, 1, {DType::I32, DType::I64});
  require_rank(op, 1, 2);
  merge_dims(op.operand(1).shape[1], 2, "the last dim of img_size and the number of sides");
  const Ints& sides = bounded_ints(op, "anchors", 0);
  if (sides.empty() || sides.size() % 2 != 0)
    fail("anchors must be pairs of width and height, but is {}", list_string(sides));
  const auto anchors = static_cast<int64_t>(sides.size() / 2);
  const int64_t classes = bounded_integer(op, "class_num", 1);
  bounded_integer(op, "downsample_ratio", 1);
  merge_dims(x.channels, anchors * (classes + (op.attrs.flag("iou_aware") ? 6 : 5)),
             "the channels of x and those that the anchors need");
  const int64_t batch = merge_dims(x.batch, op.operand(1).shape[0], "the batches of x and img_size");
  const int64_t boxes = element_count(Shape{anchors, x.height, x.width});
  return {{op.operand(0).dtype, {batch, boxes, 4}}, {op.operand(0).dtype, {batch, boxes, classes}}};
}

// A polygon is its corners' x and y in turn.
bool has_polygons(const Signature& op) {
  const Type& boxes = op.operand(0);
  return op.def->name == "multiclass_nms3" && boxes.rank() == 3 && op.operand(1).rank() == 3 &&
         boxes.shape[2] > 0 && boxes.shape[2] <= 32 && boxes.shape[2] % 8 == 0;
}

Types infer_detections(const Signature& op) {
  has_polygons(op) ? require_like_floats(op, 2) : require_boxes(op, 0, 3);
  require_same_dtype(op, 0, 1);
  const Shape& boxes = op.operand(0).shape;
  const Shape& scores = op.operand(1).shape;
  int64_t batch = kDynamic;
  if (scores.size() == 2 && op.def->name != "matrix_nms") {
    merge_dims(boxes[0], scores[0], "the numbers of boxes and scores");
    merge_dims(boxes[1], scores[1], "the classes of the boxes and the scores");
    if (op.has(2)) require_dtype(op, 2, {DType::I32, DType::I64});
    if (op.has(2)) batch = op.operand(2).size();
  } else {
    require_rank(op, 1, 3);
    merge_dims(boxes[1], scores[2], "the numbers of boxes and scores");
    batch = merge_dims(boxes[0], scores[0], "the batches of the boxes and the scores");
  }
  const bool has_placeholder = op.attrs.has("return_index") && !op.attrs.flag("return_index");
  return {{op.operand(0).dtype, {kDynamic, has_placeholder ? kDynamic : scaled_dim(boxes[2], 1, 2)}},
          {DType::I32, {kDynamic, 1}},
          {DType::I32, {batch}}};
}

Types infer_nms(const Signature& op) {
  require_boxes(op, 0, 2);
  return {{DType::I64, {kDynamic}}};
}

Types infer_generate_proposals(const Signature& op) {
  Image deltas = image_operand(op);
  const int64_t anchors = element_count(Shape{deltas.channels, deltas.height, deltas.width, 4});
  require_float(op, 0);
  for (int i = 1; i < 5; ++i) require_same_dtype(op, 0, i);
  deltas.channels = element_count(Shape{deltas.channels, 4});
  const DType dtype = op.operand(0).dtype;
  if (!compatible(op.operand(1), deltas.type(dtype)))
    fail("bbox_deltas must be {}, not {}", to_string(deltas.type(dtype)), to_string(op.operand(1)));
  require_count(op, 2, element_count(Shape{deltas.batch, op.attrs.flag("has_scale") ? 3 : 2}), "im_shape");
  for (const int i : {3, 4}) require_count(op, i, anchors, i == 3 ? "anchors" : "variances");
  return {{dtype, {kDynamic, 4}}, {dtype, {kDynamic, 1}}, {DType::I32, {deltas.batch}}};
}

Types infer_distribute_fpn_proposals(const Signature& op) {
  constexpr int64_t kMostLevels = 64;
  require_boxes(op, 0, 2);
  if (op.has(1)) require_dtype(op, 1, {DType::I32, DType::I64});
  const int64_t lowest = bounded_integer(op, "min_level", 0);
  const int64_t levels = bounded_integer(op, "max_level", lowest) - lowest + 1;
  if (levels > kMostLevels) fail("it takes at most {} levels, not {}", kMostLevels, levels);
  bounded_integer(op, "refer_scale", 1);
  Types results(levels, {op.operand(0).dtype, {kDynamic, 4}});
  results.insert(results.end(), levels, {DType::I32, {op.has(1) ? op.operand(1).size() : kDynamic}});
  results.push_back({DType::I32, {op.operand(0).shape[0], 1}});
  return results;
}

Types infer_collect_fpn_proposals(const Signature& op) {
  require_like_floats(op);
  const int levels = op.operand_count() / 2;
  if (op.operand_count() % 2 != 0) fail("it needs the boxes of each level, and then their scores");
  for (int level = 0; level < levels; ++level) {
    require_boxes(op, level, 2);
    require_count(op, levels + level, op.operand(level).shape[0], "the scores of a level");
  }
  bounded_integer(op, "post_nms_top_n", 0);
  return {{op.operand(0).dtype, {kDynamic, 4}}};
}

Types infer_box_clip(const Signature& op) {
  require_boxes(op, 0, std::max(op.operand(0).rank(), 2));
  require_same_dtype(op, 0, 1);
  require_rank(op, 1, 2);
  merge_dims(op.operand(1).shape[1], 3, "the width of im_info and that of a height, a width and a scale");
  return {op.operand(0)};
}

Term box_clip_of(const Terms& x, const Signature& op) {
  const Term sizes = (x[1].sliced(1, 0, 2) / x[1].sliced(1, 2, 3)).op("round", {{"halves_away", true}});
  const Term limits = (sizes - 1).with("gather", {integer_list(sizes, {1, 0, 1, 0})}, {{"axis", 1}});
  Shape shape(x[0].rank(), 1);
  shape[0] = x[0].shape()[0];
  shape.back() = 4;
  offsets_of(op, 0);
  return x[0].with("minimum", {limits.with("sequence_expand_as", {x[0]}).reshaped(shape)}).op("relu");
}

void declare_proposals(OpDefs& ops) {
  ops.push_back({
      .name = "collect_fpn_proposals",
      .summary = "The best boxes of all levels and images, with a sequence for each image. The operands are "
                 "each level's boxes, and then each level's scores.",
      .operands = {"boxes_then_scores*"},
      .attrs = {{"post_nms_top_n", AttrKind::Int}},
      .traits = kNeedsLod,
      .infer = infer_collect_fpn_proposals,
  });
  ops.push_back({
      .name = "box_clip",
      .summary = "Clips each sequence of boxes to its image's height and width, both divided by its scale.",
      .operands = {"boxes", "im_info"},
      .traits = kNeedsLod,
      .infer = infer_box_clip,
      .expand = by_formula<box_clip_of>,
  });
  ops.push_back({
      .name = "generate_proposals",
      .summary = "The region proposals of Faster R-CNN: decodes the best anchors, clips them to the image, "
                 "drops the small ones and suppresses overlaps. Gives the boxes, their scores and each "
                 "image's count. An image with none gets one box of zeros. With `has_scale`, as in Paddle 1, "
                 "a third column of im_shape says how far the image was enlarged, and `min_size` is in the "
                 "original's pixels.",
      .operands = {"scores", "bbox_deltas", "im_shape", "anchors", "variances"},
      .attrs = {{"pre_nms_top_n", AttrKind::Int},
                {"post_nms_top_n", AttrKind::Int},
                {"nms_thresh", AttrKind::Float},
                {"min_size", AttrKind::Float},
                {"eta", AttrKind::Float, 1.0},
                {"pixel_offset", AttrKind::Bool, true},
                {"has_scale", AttrKind::Bool, false}},
      .infer = infer_generate_proposals,
      .examples =
          {"f32[$n, 2, $h, 3], f32[$n, 8, $h, 3], f32[$n, 2] in 20..30, f32[$h, 3, 2, 4] in 0..20, "
           "f32[$h, 3, 2, 4] {pre_nms_top_n = 9, post_nms_top_n = 4, nms_thresh = 0.5, min_size = 1.0}"},
  });
  ops.push_back({
      .name = "distribute_fpn_proposals",
      .summary = "Sorts boxes into the levels of a feature pyramid by their size. Gives the boxes of each "
                 "level, then each level's count by image, then the place of each box among all the levels.",
      .operands = {"fpn_rois", "rois_num?"},
      .attrs = {{"min_level", AttrKind::Int},
                {"max_level", AttrKind::Int},
                {"refer_level", AttrKind::Int},
                {"refer_scale", AttrKind::Int},
                {"pixel_offset", AttrKind::Bool, true}},
      .infer = infer_distribute_fpn_proposals,
      .examples = {"f32[8, 4] in 0..40, i32[2] in 4..5 {min_level = 2, max_level = 3, refer_level = 3, "
                   "refer_scale = 8}"},
  });
}

void declare_suppressions(OpDefs& ops) {
  ops.push_back({
      .name = "multiclass_nms3",
      .summary =
          "Greedy suppression in each class, of boxes [N, M, 4] with scores [N, C, M], or of boxes [M, C, 4] "
          "with scores [M, C]. In the first form a box may be a polygon of 4, 8, 12 or 16 corners. Gives "
          "rows of label, score and box with a sequence for each image, their "
          "indices, and each image's count. Without `return_index`, as in the first version of the op, "
          "finding nothing gives [[-1]].",
      .operands = {"bboxes", "scores", "rois_num?"},
      .attrs = {{"score_threshold", AttrKind::Float},
                {"nms_top_k", AttrKind::Int},
                {"keep_top_k", AttrKind::Int},
                {"nms_threshold", AttrKind::Float, 0.3},
                {"normalized", AttrKind::Bool, true},
                {"nms_eta", AttrKind::Float, 1.0},
                {"background_label", AttrKind::Int, 0},
                {"return_index", AttrKind::Bool, true}},
      .infer = infer_detections,
      .examples = {"f32[$n, $m, 4] in 0..1, f32[$n, 3, $m] in 0..1 {score_threshold = 0.2, nms_top_k = 5, "
                   "keep_top_k = 6}"},
  });
  ops.push_back({
      .name = "matrix_nms",
      .summary =
          "As `multiclass_nms3`, but an overlap lowers a box's score, and each image's rows go by score.",
      .operands = {"bboxes", "scores"},
      .attrs = {{"score_threshold", AttrKind::Float},
                {"nms_top_k", AttrKind::Int},
                {"keep_top_k", AttrKind::Int},
                {"post_threshold", AttrKind::Float, 0.0},
                {"use_gaussian", AttrKind::Bool, false},
                {"gaussian_sigma", AttrKind::Float, 2.0},
                {"background_label", AttrKind::Int, 0},
                {"normalized", AttrKind::Bool, true}},
      .infer = infer_detections,
      .examples = {"f32[$n, $m, 4] in 0..1, f32[$n, 3, $m] in 0..1 {score_threshold = 0.2, nms_top_k = -1, "
                   "keep_top_k = 6}"},
  });
  ops.push_back({
      .name = "nms",
      .summary =
          "The indices of the boxes that overlap no earlier one that is kept by more than `threshold`.",
      .operands = {"x"},
      .attrs = {{"threshold", AttrKind::Float, 1.0}},
      .infer = infer_nms,
      .examples = {"f32[$m, 4] in 0..1 {threshold = 0.1}"},
  });
}

}  // namespace

void declare_detection_ops(OpDefs& ops) {
  ops.push_back({
      .name = "box_coder",
      .summary =
          "Encodes each target box as offsets from each prior, or decodes such offsets. In decoding, the "
          "priors go along dim 1 - `axis` of the targets.",
      .operands = {"prior_box", "prior_box_var?", "target_box"},
      .attrs = {{"code_type", AttrKind::String, "encode_center_size"},
                {"box_normalized", AttrKind::Bool, true},
                {"axis", AttrKind::Int, 0},
                {"variance", AttrKind::Floats, Floats{}}},
      .infer = infer_box_coder,
      .rule = box_coder_rule,
      .examples = {"f32[$m, 4] in 0..1, f32[$m, 4] in 1..2, f32[$n, 4] in 0..1 {box_normalized = false}",
                   "f32[$m, 4], f32[$m, 4], f32[$n, $m, 4] {code_type = \"decode_center_size\"}",
                   "f32[$n, 4], none, f32[$n, $m, 4] {code_type = \"decode_center_size\", axis = 1}"},
  });
  ops.push_back({
      .name = "yolo_box",
      .summary =
          "Decodes the head of YOLOv3 into boxes and class scores, which are zero below `conf_thresh`.",
      .operands = {"x", "img_size"},
      .attrs = {{"anchors", AttrKind::Ints, Ints{}},
                {"class_num", AttrKind::Int, 1},
                {"conf_thresh", AttrKind::Float, 0.01},
                {"downsample_ratio", AttrKind::Int, 32},
                {"clip_bbox", AttrKind::Bool, true},
                {"scale_x_y", AttrKind::Float, 1.0},
                {"iou_aware", AttrKind::Bool, false},
                {"iou_aware_factor", AttrKind::Float, 0.5}},
      .infer = infer_yolo_box,
      .rule = [](const Signature& op) { return Rule::einsum(op, "n___,n_->n__,n__"); },
      .examples = {"f32[$n, 14, $h, 3], i32[$n, 2] in 50..99 {anchors = [10, 13, 16, 30], class_num = 2, "
                   "conf_thresh = 0.3}"},
  });
  declare_suppressions(ops);
  declare_proposals(ops);
}

}  // namespace pirogue
