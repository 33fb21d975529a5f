// Choosing among boxes. The number of results depends on the data, so these are host kernels.

#include <algorithm>
#include <cmath>

#include "ir/host_tensor.h"
#include "ir/ops/support.h"
#include "kernels/cpu/reference/detections.h"

namespace pirogue::cpu {
namespace {

double pixel_of(const Signature& op) { return op.attrs.flag("normalized") ? 0 : 1; }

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
        scores_(operands[1].dtype() == DType::F64 ? operands[1] : converted(operands[1], DType::F32)),
        classes_(scores_.shape()[1]) {
    if (has_boxes_by_class()) {
      offsets_ = image_offsets(op, operands, 0, 2);
    } else {
      for (int64_t image = 0; image < scores_.shape()[0]; ++image)
        offsets_.push_back((image + 1) * scores_.shape()[2]);
    }
  }

  bool has_boxes_by_class() const { return scores_.shape().size() == 2; }
  int64_t images() const { return std::ssize(offsets_) - 1; }
  int64_t numbers() const { return op_.operand(0).shape[2]; }
  // The classes that an image has scores for, but for the background.
  Ints labels(int64_t image) const {
    Ints all = dims_from(0, offsets_[image] == offsets_[image + 1] ? 0 : static_cast<int>(classes_));
    std::erase(all, op_.attrs.integer("background_label"));
    return all;
  }

  // The best `count` of those classes that are above the threshold, or all if that is negative. With `after`,
  // only those that rank after it.
  Detections best(int64_t image, const Ints& labels, int64_t count, const Detection* after = nullptr) const {
    return scores_.dtype() == DType::F64 ? best_of<double>(image, labels, count, after)
                                         : best_of<float>(image, labels, count, after);
  }

 private:
  template <class T>
  Detections best_of(int64_t image, const Ints& labels, int64_t count, const Detection* after) const {
    const int64_t first = offsets_[image], rows = offsets_[image + 1] - first,
                  step = has_boxes_by_class() ? classes_ : 1;
    // It rises to the worst of the best so far, so that most scores need only one comparison.
    auto least = static_cast<T>(threshold(op_, "score_threshold"));
    Detections found;
    for (const int64_t label : labels) {
      const T* scores =
          scores_.values<T>().data() + first * classes_ + label * (has_boxes_by_class() ? 1 : rows);
      for (int64_t row = 0; row < rows; ++row) {
        if (!(scores[row * step] > least)) continue;
        const int64_t index = has_boxes_by_class() ? (first + row) * classes_ + label : first + row;
        const Detection next{label, scores[row * step], index, &boxes_[numbers() * index]};
        if (after == nullptr || ranks_before(*after, next)) found.push_back(next);
        if (count <= 0 || std::ssize(found) / 2 < count) continue;
        std::ranges::nth_element(found, found.begin() + count - 1, ranks_before);
        found.resize(count);
        least = static_cast<T>(found.back().score);
      }
    }
    keep_best(found, count);
    return found;
  }

  const Signature& op_;
  Floats boxes_;
  Tensor scores_;
  int64_t classes_;
  Ints offsets_ = {0};
};

std::vector<Tensor> results_of(const std::vector<Detections>& images, int64_t numbers, DType dtype) {
  Floats rows;
  std::vector<int32_t> indices;
  Ints offsets = {0};
  for (const Detections& detections : images) {
    for (const Detection& found : detections) {
      rows.insert(rows.end(), {static_cast<double>(found.label), found.score});
      rows.insert(rows.end(), found.box, found.box + numbers);
      indices.push_back(static_cast<int32_t>(found.index));
    }
    offsets.push_back(std::ssize(indices));
  }
  return {table_of(rows, 2 + numbers, offsets, dtype), Tensor::of({offsets.back(), 1}, indices),
          counts_between(offsets)};
}

// All classes go by score together, so that it can stop once it has `keep_top_k`, and never sorts the rest.
Detections suppress_greedily(const Signature& op, const Candidates& candidates, int64_t image) {
  const int64_t wanted = op.attrs.integer("keep_top_k"), most_of_class = op.attrs.integer("nms_top_k");
  Ints labels = candidates.labels(image);
  const size_t classes = labels.empty() ? 0 : labels.back() + 1;
  std::vector<Suppressor> suppressors(classes, {threshold(op, "nms_threshold"), threshold(op, "nms_eta"),
                                                pixel_of(op), candidates.numbers()});
  Ints seen(classes);
  Detections kept, ranked;
  for (int64_t count = std::clamp<int64_t>(wanted, 64, 1 << 20) * 2; std::ssize(kept) != wanted; count *= 4) {
    ranked = candidates.best(image, labels, count, ranked.empty() ? nullptr : &ranked.back());
    for (const Detection& next : ranked) {
      if (seen[next.label] == most_of_class || std::ssize(kept) == wanted) continue;
      ++seen[next.label];
      if (suppressors[next.label].keeps(next.box)) kept.push_back(next);
    }
    if (std::ssize(ranked) < count) break;
    std::erase_if(labels, [&](int64_t label) { return seen[label] == most_of_class; });
  }
  return kept;
}

std::vector<Tensor> multiclass_nms(const Signature& op, const std::vector<Tensor>& operands) {
  const Candidates candidates(op, operands);
  std::vector<Detections> images;
  for (int64_t image = 0; image < candidates.images(); ++image) {
    std::ranges::stable_sort(images.emplace_back(suppress_greedily(op, candidates, image)),
                             [&](const Detection& a, const Detection& b) {
                               return a.label != b.label
                                          ? a.label < b.label
                                          : candidates.has_boxes_by_class() && a.index < b.index;
                             });
  }
  std::vector<Tensor> results = results_of(images, candidates.numbers(), op.result().dtype);
  if (results[0].size() == 0 && !op.attrs.flag("return_index"))
    results[0] = converted(Tensor::of<double>({1, 1}, {-1}), op.result().dtype).with_lod({{0, 1}});
  return results;
}

std::vector<Tensor> matrix_nms(const Signature& op, const std::vector<Tensor>& operands) {
  const Candidates candidates(op, operands);
  std::vector<Detections> images(candidates.images());
  for (int64_t image = 0; image < candidates.images(); ++image) {
    for (const int64_t label : candidates.labels(image))
      std::ranges::copy(decay_scores(op, candidates.best(image, {label}, op.attrs.integer("nms_top_k"))),
                        std::back_inserter(images[image]));
    keep_best(images[image], op.attrs.integer("keep_top_k"));
  }
  return results_of(images, 4, op.result().dtype);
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
