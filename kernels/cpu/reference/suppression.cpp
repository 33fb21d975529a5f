// Choosing among boxes. The number of results depends on the data, so these are host kernels.

#include <cmath>

#include "ir/host_tensor.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

struct Detection {
  int64_t label;
  double score;
  int64_t index;  // among the boxes of all images
  const double* box;
};
using Detections = std::vector<Detection>;

// Paddle holds these attributes as f32, and a score that equals one must compare equal.
double threshold(const Signature& op, std::string_view name) {
  return static_cast<float>(op.attrs.number(name));
}

// `pixel` is what a side has beyond the distance between its ends.
double area(const double* box, double pixel) {
  return box[2] < box[0] || box[3] < box[1] ? 0 : (box[2] - box[0] + pixel) * (box[3] - box[1] + pixel);
}

// Intersection over union.
double overlap(const double* a, const double* b, double pixel) {
  if (b[0] > a[2] || b[2] < a[0] || b[1] > a[3] || b[3] < a[1]) return 0;
  const double width = std::min(a[2], b[2]) - std::max(a[0], b[0]) + pixel;
  const double height = std::min(a[3], b[3]) - std::max(a[1], b[1]) + pixel;
  return width * height / (area(a, pixel) + area(b, pixel) - width * height);
}

// Where each image's boxes begin: from the counts in operand `counts` if it is given, or else from their LoD.
Ints image_offsets(const Signature& op, const std::vector<Tensor>& operands, int counts) {
  if (!op.has(counts)) {
    if (operands[0].lod().empty()) fail("it needs rois_num, or the boxes' sequence offsets");
    return operands[0].lod().back();
  }
  const int64_t boxes = operands[0].shape()[0];
  Ints offsets = {0};
  for (const int64_t count : to_ints(operands[counts])) {
    if (count < 0 || count > boxes - offsets.back()) fail("rois_num does not fit the {} boxes", boxes);
    offsets.push_back(offsets.back() + count);
  }
  if (offsets.back() != boxes) fail("rois_num adds up to {}, but there are {} boxes", offsets.back(), boxes);
  return offsets;
}

Tensor counts_between(const Ints& offsets) {
  std::vector<int32_t> counts;
  for (size_t i = 1; i < offsets.size(); ++i)
    counts.push_back(static_cast<int32_t>(offsets[i] - offsets[i - 1]));
  return Tensor::of({static_cast<int64_t>(counts.size())}, counts);
}

// Rows of `width` numbers, with a sequence for each image.
Tensor table_of(const Floats& numbers, int64_t width, const Ints& offsets, DType dtype) {
  const Tensor table = converted(Tensor::of({offsets.back(), width}, numbers), dtype);
  return offsets.size() > 1 ? table.with_lod({offsets}) : table;
}

double pixel_of(const Signature& op) { return op.attrs.flag("normalized") ? 0 : 1; }

// Sorts by falling score, and keeps `count` unless that is negative.
void keep_best(Detections& detections, int64_t count) {
  std::stable_sort(detections.begin(), detections.end(),
                   [](const Detection& a, const Detection& b) { return a.score > b.score; });
  if (count >= 0 && count < static_cast<int64_t>(detections.size())) detections.resize(count);
}

// `limit` shrinks by `eta` for each box that is kept, down to a half.
Detections keep_apart(const Detections& ranked, double limit, double eta, double pixel) {
  Detections kept;
  for (const Detection& next : ranked) {
    const auto is_apart = [&](const Detection& other) {
      return overlap(next.box, other.box, pixel) <= limit;
    };
    if (!std::all_of(kept.begin(), kept.end(), is_apart)) continue;
    kept.push_back(next);
    if (eta < 1 && limit > 0.5) limit *= eta;
  }
  return kept;
}

Detections suppress_greedily(const Signature& op, const Detections& ranked) {
  return keep_apart(ranked, threshold(op, "nms_threshold"), threshold(op, "nms_eta"), pixel_of(op));
}

// A box loses score for each better one that it overlaps, and less so if that one is overlapped itself.
Detections decay_scores(const Signature& op, const Detections& ranked) {
  const double pixel = pixel_of(op);
  const bool gaussian = op.attrs.flag("use_gaussian");
  const double sigma = op.attrs.number("gaussian_sigma");
  const double least = threshold(op, "post_threshold");
  Floats worst(ranked.size());
  Detections kept;
  for (size_t i = 0; i < ranked.size(); ++i) {
    double decay = 1;
    for (size_t j = 0; j < i; ++j) {
      const double shared = overlap(ranked[i].box, ranked[j].box, pixel);
      worst[i] = std::max(worst[i], shared);
      decay = std::min(decay, gaussian ? std::exp(sigma * (worst[j] * worst[j] - shared * shared))
                                       : (1 - shared) / (1 - worst[j]));
    }
    Detection decayed = ranked[i];
    decayed.score *= decay;
    if (decayed.score > least) kept.push_back(decayed);
  }
  return kept;
}

// The scored boxes of a batch, in either of the two forms.
class Candidates {
 public:
  Candidates(const Signature& op, const std::vector<Tensor>& operands)
      : op_(op),
        boxes_(to_doubles(operands[0])),
        scores_(to_doubles(operands[1])),
        shape_(operands[1].shape()) {
    if (has_boxes_by_class()) {
      offsets_ = image_offsets(op, operands, 2);
    } else {
      for (int64_t image = 0; image < shape_[0]; ++image) offsets_.push_back((image + 1) * shape_[2]);
    }
  }

  bool has_boxes_by_class() const { return shape_.size() == 2; }
  int64_t images() const { return static_cast<int64_t>(offsets_.size()) - 1; }

  // What `suppress` leaves of the best boxes of each class, class by class.
  Detections survivors(int64_t image, Detections (*suppress)(const Signature&, const Detections&)) const {
    Detections all;
    if (offsets_[image] == offsets_[image + 1]) return all;  // however many classes there are
    for (int64_t label = 0; label < shape_[1]; ++label) {
      if (label == op_.attrs.integer("background_label")) continue;
      for (const Detection& detection : suppress(op_, ranked(image, label))) all.push_back(detection);
    }
    return all;
  }

 private:
  Detections ranked(int64_t image, int64_t label) const {
    const double least = threshold(op_, "score_threshold");
    Detections detections;
    for (int64_t row = offsets_[image]; row < offsets_[image + 1]; ++row) {
      const int64_t index = has_boxes_by_class() ? row * shape_[1] + label : row;
      const double score =
          scores_[has_boxes_by_class() ? index
                                       : (image * shape_[1] + label) * shape_[2] + row - offsets_[image]];
      if (score > least) detections.push_back({label, score, index, &boxes_[4 * index]});
    }
    keep_best(detections, op_.attrs.integer("nms_top_k"));
    return detections;
  }

  const Signature& op_;
  Floats boxes_;
  Floats scores_;
  Shape shape_;  // of the scores
  Ints offsets_ = {0};
};

std::vector<Tensor> results_of(const std::vector<Detections>& images, DType dtype) {
  Floats rows;
  std::vector<int32_t> indices;
  Ints offsets = {0};
  for (const Detections& detections : images) {
    for (const Detection& found : detections) {
      rows.insert(rows.end(), {static_cast<double>(found.label), found.score});
      rows.insert(rows.end(), found.box, found.box + 4);
      indices.push_back(static_cast<int32_t>(found.index));
    }
    offsets.push_back(static_cast<int64_t>(indices.size()));
  }
  return {table_of(rows, 6, offsets, dtype), Tensor::of({offsets.back(), 1}, indices),
          counts_between(offsets)};
}

std::vector<Tensor> multiclass_nms(const Signature& op, const std::vector<Tensor>& operands) {
  const Candidates candidates(op, operands);
  std::vector<Detections> images;
  for (int64_t image = 0; image < candidates.images(); ++image) {
    Detections& kept = images.emplace_back(candidates.survivors(image, suppress_greedily));
    const auto sort_by_class = [&] {
      std::stable_sort(kept.begin(), kept.end(), [&](const Detection& a, const Detection& b) {
        return a.label != b.label ? a.label < b.label : candidates.has_boxes_by_class() && a.index < b.index;
      });
    };
    // Before too, since the order settles ties.
    sort_by_class();
    keep_best(kept, op.attrs.integer("keep_top_k"));
    sort_by_class();
  }
  std::vector<Tensor> results = results_of(images, op.result().dtype);
  if (results[0].size() == 0 && !op.attrs.flag("return_index"))
    results[0] = converted(Tensor::of<double>({1, 1}, {-1}), op.result().dtype).with_lod({{0, 1}});
  return results;
}

std::vector<Tensor> matrix_nms(const Signature& op, const std::vector<Tensor>& operands) {
  const Candidates candidates(op, operands);
  std::vector<Detections> images;
  for (int64_t image = 0; image < candidates.images(); ++image)
    keep_best(images.emplace_back(candidates.survivors(image, decay_scores)), op.attrs.integer("keep_top_k"));
  return results_of(images, op.result().dtype);
}

std::vector<Tensor> nms(const Signature& op, const std::vector<Tensor>& operands) {
  const Floats boxes = to_doubles(operands[0]);
  const double limit = threshold(op, "threshold");
  Ints kept;
  for (int64_t next = 0; next < operands[0].shape()[0]; ++next) {
    const auto covers = [&](int64_t other) {
      return overlap(&boxes[4 * next], &boxes[4 * other], 0) > limit;
    };
    if (std::none_of(kept.begin(), kept.end(), covers)) kept.push_back(next);
  }
  return {Tensor::of({static_cast<int64_t>(kept.size())}, kept)};
}

// The anchors of a batch, and what the network says of each.
class Proposer {
 public:
  Proposer(const Signature& op, const std::vector<Tensor>& operands)
      : op_(op),
        kinds_(operands[0].shape()[1]),
        places_(operands[0].shape()[2] * operands[0].shape()[3]),
        pixel_(op.attrs.flag("pixel_offset") ? 1 : 0),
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
    ranked = keep_apart(ranked, threshold(op_, "nms_thresh"), threshold(op_, "eta"), pixel_);
    keep_best(ranked, limit("post_nms_top_n"));
    return ranked;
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
    const double extent = image_sizes_[2 * image + 1 - side];
    double* box = &boxes_[4 * anchor + side];
    box[0] = std::max(std::min(centre - half, extent - pixel_), 0.0);
    box[2] = std::max(std::min(centre + half - pixel_, extent - pixel_), 0.0);
    return box[2] - box[0] + pixel_ >= std::max(threshold(op_, "min_size"), 1.0);
  }

  const Signature& op_;
  int64_t kinds_;  // of anchor, at each place
  int64_t places_;
  double pixel_;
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
  const Ints images = image_offsets(op, operands, 1);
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

}  // namespace

void add_suppression_kernels(KernelLibrary& library) {
  library.add_host("distribute_fpn_proposals", distribute_fpn_proposals);
  library.add_host("generate_proposals", generate_proposals);
  library.add_host("multiclass_nms3", multiclass_nms);
  library.add_host("matrix_nms", matrix_nms);
  library.add_host("nms", nms);
}

}  // namespace pirogue::cpu
