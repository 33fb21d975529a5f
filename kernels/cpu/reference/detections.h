#pragma once

// What the host kernels that choose among boxes share.

#include "kernels/kernel.h"

namespace pirogue::cpu {

struct Detection {
  int64_t label;
  double score;
  int64_t index;  // among the boxes of all images
  const double* box;
};
using Detections = std::vector<Detection>;

// Paddle holds these attributes as f32, and a score that equals one must compare equal.
double threshold(const Signature& op, std::string_view name);

// `pixel` is what a side has beyond the distance between its ends.
double area(const double* box, double pixel);
// Intersection over union, of boxes and of simple polygons.
double overlap(const double* a, const double* b, double pixel);
double polygon_overlap(const double* a, const double* b, int64_t corners);

// By falling score, and then by label and index.
inline constexpr auto ranks_before = [](const Detection& a, const Detection& b) {
  return a.score != b.score ? a.score > b.score : a.label != b.label ? a.label < b.label : a.index < b.index;
};
// Sorts them so, and keeps `count` unless that is negative.
void keep_best(Detections& detections, int64_t count);

// Keeps each box that it is offered, unless one that it has kept overlaps it by more than the limit.
struct Suppressor {
  bool keeps(const double* box);

  double limit;
  double eta;  // the limit shrinks by this for each box that is kept, down to a half
  double pixel;
  int64_t numbers = 4;  // in a box
  std::vector<const double*> kept;
  std::vector<float> edges[4];  // of those, to find quickly the few that a box touches
};

// Where each image's boxes begin: from the counts in operand `counts` if it is given, or else from their LoD.
Ints image_offsets(const Signature& op, const std::vector<Tensor>& operands, int boxes, int counts);
Tensor counts_between(const Ints& offsets);
// Rows of `width` numbers, with a sequence for each image.
Tensor table_of(const Floats& numbers, int64_t width, const Ints& offsets, DType dtype);

}  // namespace pirogue::cpu
