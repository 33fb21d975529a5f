#pragma once

// Encoding and decoding boxes, for CPU and CUDA kernels alike. The work is small, so it is all done in f64.

#include "kernels/common/scalar_math.h"

namespace pirogue {

struct Signature;

class BoxCoder {
 public:
  BoxCoder() = default;
  explicit BoxCoder(const Signature& op);

  PIROGUE_SCALAR int64_t boxes() const { return rows_ * columns_; }

  // Writes one box of the result. `variances` is null if the op has none.
  PIROGUE_SCALAR void code(const double* priors, const double* variances, const double* targets, double* out,
                           int64_t box) const {
    const int64_t row = box / columns_;
    const int64_t first = 4 * (priors_by_row_ ? row : box % columns_);
    // Each of the two sides has the numbers at 0 and 2.
    for (int side = 0; side < 2; ++side) {
      const double* prior = priors + first + side;
      const double* target = targets + 4 * (encodes_ ? row : box) + side;
      double* result = out + 4 * box + side;
      const double of_centre = has_own_variances_ ? variances_[side] : variances[first + side];
      const double of_length = has_own_variances_ ? variances_[side + 2] : variances[first + side + 2];
      const double length = prior[2] - prior[0] + pixel_;
      if (encodes_) {
        result[0] = ((target[0] + target[2]) / 2 - (prior[0] + length / 2)) / length / of_centre;
        result[2] = std::log(std::fabs((target[2] - target[0] + pixel_) / length)) / of_length;
      } else {
        const double centre = prior[0] + length * (0.5 + of_centre * target[0]);
        const double half = std::exp(of_length * target[2]) * length / 2;
        result[0] = centre - half;
        result[2] = centre + half - pixel_;
      }
    }
  }

 private:
  int64_t rows_;
  int64_t columns_;
  bool encodes_;
  bool priors_by_row_;
  double pixel_;  // what a side has beyond the distance between its ends
  bool has_own_variances_;
  double variances_[4] = {1, 1, 1, 1};
};

class YoloHead {
 public:
  struct Tensors {
    const double* x;
    const int64_t* image_sizes;
    const int64_t* anchors;  // the attribute
    double* boxes;
    double* scores;
  };

  YoloHead() = default;
  explicit YoloHead(const Signature& op);

  PIROGUE_SCALAR int64_t boxes() const { return images_ * anchors_ * height_ * width_; }

  // Writes one box and its scores.
  PIROGUE_SCALAR void decode(const Tensors& tensors, int64_t index) const {
    const double confidence =
        decode_box(tensors.x, tensors.image_sizes, tensors.anchors, index, tensors.boxes);
    const double* labels = tensors.x + first_label(index);
    for (int64_t label = 0; label < classes_; ++label)
      tensors.scores[index * classes_ + label] =
          confidence < 0 ? 0 : confidence * scalar::sigmoid(labels[label * height_ * width_]);
  }

  // Where a box's first class is in x; the others follow, a plane apart. The channels that predict overlap,
  // one an anchor, come before all others. Then each anchor has x, y, width, height, objectness and the
  // classes.
  PIROGUE_SCALAR int64_t first_label(int64_t index) const {
    const int64_t plane = height_ * width_, anchor = index / plane % anchors_,
                  image = index / plane / anchors_;
    return (image * channels_ + (iou_aware_ ? anchors_ : 0) + anchor * (classes_ + 5) + 5) * plane +
           index % plane;
  }

  // Writes one box, and returns its confidence, or -1 if it is dropped.
  template <class T, class Integer>
  PIROGUE_SCALAR double decode_box(const T* x, const Integer* image_sizes, const int64_t* anchors,
                                   int64_t index, T* boxes) const {
    const int64_t plane = height_ * width_, pixel = index % plane, anchor = index / plane % anchors_,
                  image = index / plane / anchors_;
    const T* fields = x + first_label(index) - 5 * plane;
    double confidence = scalar::sigmoid(fields[4 * plane]);
    if (iou_aware_) {
      confidence =
          std::pow(confidence, 1 - iou_factor_) *
          std::pow(double{scalar::sigmoid(x[(image * channels_ + anchor) * plane + pixel])}, iou_factor_);
    }
    T* box = boxes + 4 * index;
    box[0] = box[1] = box[2] = box[3] = 0;
    if (confidence < threshold_) return -1;
    for (int side = 0; side < 2; ++side) {
      const auto cells = static_cast<double>(side == 0 ? width_ : height_);
      const auto extent = static_cast<double>(image_sizes[2 * image + 1 - side]);
      const int64_t cell = side == 0 ? pixel % width_ : pixel / width_;
      const double centre =
          (cell + 0.5 + (scalar::sigmoid(fields[side * plane]) - 0.5) * scale_) * extent / cells;
      const double half = std::exp(fields[(2 + side) * plane]) * extent * anchors[2 * anchor + side] /
                          (cells * downsampling_) / 2;
      box[side] = static_cast<T>(clips_ ? scalar::maximum(centre - half, 0.0) : centre - half);
      box[2 + side] = static_cast<T>(clips_ ? scalar::minimum(centre + half, extent - 1) : centre + half);
    }
    return confidence;
  }

 private:
  int64_t images_, channels_, height_, width_;
  int64_t anchors_;
  int64_t classes_;
  double threshold_;
  double downsampling_;
  bool clips_;
  double scale_;
  bool iou_aware_;
  double iou_factor_;
};

}  // namespace pirogue
