// The region proposals of Faster R-CNN, as host kernels.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/ops/lod.h"
#include "kernels/cpu/reference/detections.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

// The anchors of a batch, and what the network says of each.
class Proposer {
 public:
  Proposer(const Signature& op, const std::vector<Tensor>& operands)
      : op_(op),
        kinds_(operands[0].shape()[1]),
        places_(operands[0].shape()[2] * operands[0].shape()[3]),
        pixel_(op.attrs.flag("pixel_offset") ? 1 : 0),
        has_scale_(op.attrs.flag("has_scale")),
        scores_(to_doubles(operands[0])),
        deltas_(to_doubles(operands[1])),
        image_sizes_(to_doubles(operands[2])),
        anchors_(to_doubles(operands[3])),
        variances_(to_doubles(operands[4])),
        boxes_(anchors_.size()) {}

  // Their boxes last until the next call.
  Detections proposals(int64_t image) {
    Detections ranked;
    for (int64_t anchor = 0; anchor < kinds_ * places_; ++anchor) {
      const double score = scores_[(image * kinds_ + anchor % kinds_) * places_ + anchor / kinds_];
      if (!std::isnan(score)) ranked.push_back({0, score, anchor, &boxes_[4 * anchor]});
    }
    keep_best(ranked, limit("pre_nms_top_n"));
    std::erase_if(ranked, [&](const Detection& found) {
      return !decode_side(image, found.index, 0) || !decode_side(image, found.index, 1);
    });
    if (threshold(op_, "nms_thresh") <= 0) return ranked;
    Suppressor suppressor{threshold(op_, "nms_thresh"), threshold(op_, "eta"), pixel_};
    Detections kept;
    for (auto next = ranked.begin(); next != ranked.end() && std::ssize(kept) != limit("post_nms_top_n");
         ++next) {
      if (suppressor.keeps(next->box)) kept.push_back(*next);
    }
    return kept;
  }

 private:
  int64_t limit(std::string_view name) const {
    return op_.attrs.integer(name) > 0 ? op_.attrs.integer(name) : -1;
  }

  // Works out the box's ends along x or y, and says whether they are far enough apart.
  bool decode_side(int64_t image, int64_t anchor, int side) {
    const auto delta = [&](int field) {
      return variances_[4 * anchor + field] *
             deltas_[((image * kinds_ + anchor % kinds_) * 4 + field) * places_ + anchor / kinds_];
    };
    const double* prior = &anchors_[4 * anchor + side];
    const double length = prior[2] - prior[0] + pixel_;
    const double centre = prior[0] + length * (0.5 + delta(side));
    const double half = std::min(std::exp(delta(2 + side)), 1000.0 / 16) * length / 2;
    const double* size = &image_sizes_[(has_scale_ ? 3 : 2) * image];
    const double extent = size[1 - side];
    double* box = &boxes_[4 * anchor + side];
    box[0] = std::max(std::min(centre - half, extent - pixel_), 0.0);
    box[2] = std::max(std::min(centre + half - pixel_, extent - pixel_), 0.0);
    return (box[2] - box[0]) / (has_scale_ ? size[2] : 1) + pixel_ >=
           std::max(threshold(op_, "min_size"), 1.0);
  }

  const Signature& op_;
  int64_t kinds_;  // of anchor, at each place
  int64_t places_;
  double pixel_;
  bool has_scale_;
  Floats scores_;
  Floats deltas_;
  Floats image_sizes_;
  Floats anchors_;
  Floats variances_;
  Floats boxes_;
};

std::vector<Tensor> generate_proposals(const Signature& op, const std::vector<Tensor>& operands) {
  constexpr double kNoBox[4] = {};
  Proposer proposer(op, operands);
  Floats boxes;
  Floats scores;
  Ints offsets = {0};
  for (int64_t image = 0; image < operands[0].shape()[0]; ++image) {
    Detections proposals = proposer.proposals(image);
    if (proposals.empty()) proposals.push_back({.box = kNoBox});
    for (const Detection& found : proposals) {
      boxes.insert(boxes.end(), found.box, found.box + 4);
      scores.push_back(found.score);
    }
    offsets.push_back(static_cast<int64_t>(scores.size()));
  }
  const DType dtype = op.result().dtype;
  return {table_of(boxes, 4, offsets, dtype), table_of(scores, 1, offsets, dtype), counts_between(offsets)};
}

int64_t pyramid_level(const Signature& op, const double* box) {
  const double side = std::sqrt(area(box, op.attrs.flag("pixel_offset") ? 1 : 0));
  const double level =
      std::floor(std::log2(side / op.attrs.number("refer_scale") + 1e-6)) + op.attrs.number("refer_level");
  return static_cast<int64_t>(
      std::fmin(std::fmax(level, op.attrs.number("min_level")), op.attrs.number("max_level")));
}

std::vector<Tensor> distribute_fpn_proposals(const Signature& op, const std::vector<Tensor>& operands) {
  const Floats boxes = to_doubles(operands[0]);
  const Ints images = image_offsets(op, operands, 0, 1);
  const int64_t count = operands[0].shape()[0];
  std::vector<Tensor> results;
  std::vector<Tensor> counts;
  std::vector<int32_t> places(count);
  int32_t placed = 0;
  for (int64_t level = op.attrs.integer("min_level"); level <= op.attrs.integer("max_level"); ++level) {
    Floats chosen;
    Ints offsets = {0};
    for (size_t image = 0; image + 1 < images.size(); ++image) {
      for (int64_t box = images[image]; box < images[image + 1]; ++box) {
        if (pyramid_level(op, &boxes[4 * box]) != level) continue;
        chosen.insert(chosen.end(), &boxes[4 * box], &boxes[4 * box] + 4);
        places[box] = placed++;
      }
      offsets.push_back(static_cast<int64_t>(chosen.size() / 4));
    }
    results.push_back(table_of(chosen, 4, offsets, op.result().dtype));
    counts.push_back(counts_between(offsets));
  }
  results.insert(results.end(), counts.begin(), counts.end());
  results.push_back(Tensor::of({count, 1}, places));
  return results;
}

std::vector<Tensor> collect_fpn_proposals(const Signature& op, const std::vector<Tensor>& operands) {
  const int levels = op.operand_count() / 2;
  const auto images = static_cast<int64_t>(offsets_of(op, 0).size()) - 1;
  std::vector<Floats> boxes(levels);
  Detections ranked;
  Ints image_of;
  for (int level = 0; level < levels; ++level) {
    const Ints& offsets = offsets_of(op, level);
    if (std::ssize(offsets) != images + 1) fail("its levels differ in their numbers of images");
    boxes[level] = to_doubles(operands[level]);
    const Floats scores = to_doubles(operands[levels + level]);
    for (int64_t image = 0; image < images; ++image) {
      for (int64_t row = offsets[image]; row < offsets[image + 1]; ++row) {
        if (!std::isnan(scores[row]))
          ranked.push_back({0, scores[row], std::ssize(image_of), &boxes[level][4 * row]});
        image_of.push_back(image);
      }
    }
  }
  keep_best(ranked, op.attrs.integer("post_nms_top_n"));
  std::ranges::stable_sort(ranked, {}, [&](const Detection& found) { return image_of[found.index]; });
  Floats chosen;
  Ints offsets(images + 1);
  for (const Detection& found : ranked) {
    chosen.insert(chosen.end(), found.box, found.box + 4);
    ++offsets[image_of[found.index] + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return {table_of(chosen, 4, offsets, op.result().dtype)};
}

}  // namespace

void add_proposals_kernels(KernelLibrary& library) {
  library.add_host("collect_fpn_proposals", collect_fpn_proposals);
  library.add_host("distribute_fpn_proposals", distribute_fpn_proposals);
  library.add_host("generate_proposals", generate_proposals);
}

}  // namespace pirogue::cpu
