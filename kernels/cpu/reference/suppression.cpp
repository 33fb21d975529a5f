// Non-maximum suppression. The number of results depends on the data, so these are host kernels.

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

// Intersection over union. `pixel` is what a side has beyond the distance between its ends.
double overlap(const double* a, const double* b, double pixel) {
  const double width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const double height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (b[0] > a[2] || b[2] < a[0] || b[1] > a[3] || b[3] < a[1]) return 0;
  const auto area = [&](const double* box) {
    return box[2] < box[0] || box[3] < box[1] ? 0 : (box[2] - box[0] + pixel) * (box[3] - box[1] + pixel);
  };
  const double shared = (width + pixel) * (height + pixel);
  return shared / (area(a) + area(b) - shared);
}

double pixel_of(const Signature& op) { return op.attrs.flag("normalized") ? 0 : 1; }

// Sorts by falling score, and keeps `count` unless that is negative.
void keep_best(Detections& detections, int64_t count) {
  std::stable_sort(detections.begin(), detections.end(),
                   [](const Detection& a, const Detection& b) { return a.score > b.score; });
  if (count >= 0 && count < static_cast<int64_t>(detections.size())) detections.resize(count);
}

Detections suppress_greedily(const Signature& op, const Detections& ranked) {
  const double pixel = pixel_of(op);
  const double eta = threshold(op, "nms_eta");
  double limit = threshold(op, "nms_threshold");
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
    if (!has_boxes_by_class()) {
      for (int64_t image = 0; image < shape_[0]; ++image) offsets_.push_back((image + 1) * shape_[2]);
    } else if (op.has(2)) {
      for (const int64_t count : to_ints(operands[2])) {
        if (count < 0 || count > shape_[0])
          fail("rois_num holds {}, but there are {} boxes", count, shape_[0]);
        offsets_.push_back(offsets_.back() + count);
      }
      if (offsets_.back() > shape_[0])
        fail("rois_num adds up to {}, but there are {} boxes", offsets_.back(), shape_[0]);
    } else {
      if (operands[0].lod().empty())
        fail("with scores of 2 dims, it needs rois_num or the boxes' sequence offsets");
      offsets_ = operands[0].lod().back();
    }
  }

  bool has_boxes_by_class() const { return shape_.size() == 2; }
  int64_t images() const { return static_cast<int64_t>(offsets_.size()) - 1; }

  // What `suppress` leaves of the best boxes of each class, class by class.
  Detections survivors(int64_t image, Detections (*suppress)(const Signature&, const Detections&)) const {
    Detections all;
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
  std::vector<int32_t> counts;
  Ints offsets = {0};
  for (const Detections& detections : images) {
    for (const Detection& found : detections) {
      rows.insert(rows.end(), {static_cast<double>(found.label), found.score});
      rows.insert(rows.end(), found.box, found.box + 4);
      indices.push_back(static_cast<int32_t>(found.index));
    }
    counts.push_back(static_cast<int32_t>(detections.size()));
    offsets.push_back(static_cast<int64_t>(indices.size()));
  }
  const Tensor table = converted(Tensor::of({offsets.back(), 6}, rows), dtype);
  return {images.empty() ? table : table.with_lod({offsets}), Tensor::of({offsets.back(), 1}, indices),
          Tensor::of({static_cast<int64_t>(counts.size())}, counts)};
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

}  // namespace

void add_suppression_kernels(KernelLibrary& library) {
  library.add_host("multiclass_nms3", multiclass_nms);
  library.add_host("matrix_nms", matrix_nms);
  library.add_host("nms", nms);
}

}  // namespace pirogue::cpu
