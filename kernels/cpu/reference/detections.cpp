#include "kernels/cpu/reference/detections.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

using Point = std::complex<double>;
using Polygon = std::vector<Point>;

// Positive if b is to the left of a, as seen from the origin.
double turn(Point a, Point b) { return (std::conj(a) * b).imag(); }

double signed_area(const Polygon& polygon) {
  double twice = 0;
  for (size_t i = 0; i < polygon.size(); ++i) twice += turn(polygon[i], polygon[(i + 1) % polygon.size()]);
  return twice / 2;
}

// The part of `subject` within a triangle, by Sutherland and Hodgman's method. Its area takes the signs of
// both.
double area_within(Polygon subject, const Polygon& triangle) {
  const double sense = std::copysign(1.0, signed_area(triangle));
  for (size_t edge = 0; edge < 3; ++edge) {
    const auto depth = [&](Point point) {
      return sense * turn(triangle[(edge + 1) % 3] - triangle[edge], point - triangle[edge]);
    };
    Polygon clipped;
    for (size_t i = 0; i < subject.size(); ++i) {
      const Point from = subject[i], to = subject[(i + 1) % subject.size()];
      if (depth(from) > 0) clipped.push_back(from);
      if ((depth(from) > 0) != (depth(to) > 0))
        clipped.push_back(from + (to - from) * (depth(from) / (depth(from) - depth(to))));
    }
    subject = std::move(clipped);
  }
  return sense * signed_area(subject);
}

}  // namespace

double threshold(const Signature& op, std::string_view name) {
  return static_cast<float>(op.attrs.number(name));
}

double area(const double* box, double pixel) {
  return box[2] < box[0] || box[3] < box[1] ? 0 : (box[2] - box[0] + pixel) * (box[3] - box[1] + pixel);
}

double overlap(const double* a, const double* b, double pixel) {
  const double width = std::min(a[2], b[2]) - std::max(a[0], b[0]) + pixel;
  const double height = std::min(a[3], b[3]) - std::max(a[1], b[1]) + pixel;
  // One branch, since each of the four is a toss-up.
  if (int{b[0] > a[2]} + int{b[2] < a[0]} + int{b[1] > a[3]} + int{b[3] < a[1]} > 0) return 0;
  return width * height / (area(a, pixel) + area(b, pixel) - width * height);
}

// The triangles of a fan add up to any simple polygon, if those that turn the other way count as negative.
double polygon_overlap(const double* a, const double* b, int64_t corners) {
  Polygon first, second;
  for (int64_t i = 0; i < corners; ++i) {
    first.emplace_back(a[2 * i], a[2 * i + 1]);
    second.emplace_back(b[2 * i], b[2 * i + 1]);
  }
  double shared = 0;
  for (int64_t i = 2; i < corners; ++i) shared += area_within(first, {second[0], second[i - 1], second[i]});
  shared = std::fabs(shared);
  return shared == 0 ? 0 : shared / (std::fabs(signed_area(first)) + std::fabs(signed_area(second)) - shared);
}

void keep_best(Detections& detections, int64_t count) {
  if (count >= 0 && count < std::ssize(detections)) {
    std::ranges::nth_element(detections, detections.begin() + count, ranks_before);
    detections.resize(count);
  }
  std::ranges::sort(detections, ranks_before);
}

bool Suppressor::keeps(const double* box) {
  if (limit < 0 && !kept.empty()) return false;
  if (numbers > 4 && !std::ranges::all_of(kept, [&](const double* other) {
        return polygon_overlap(box, other, numbers / 2) <= limit;
      }))
    return false;
  // Rounding keeps numbers in order, so boxes that are apart in f32 are apart.
  const float own[] = {static_cast<float>(box[0]), static_cast<float>(box[1]), static_cast<float>(box[2]),
                       static_cast<float>(box[3])};
  constexpr size_t kAtOnce = 64;
  for (size_t first = 0; first < kept.size() && numbers == 4; first += kAtOnce) {
    const size_t count = std::min(kAtOnce, kept.size() - first);
    const float *left = &edges[0][first], *top = &edges[1][first], *right = &edges[2][first],
                *bottom = &edges[3][first];
    std::array<uint8_t, kAtOnce> touches{};
    for (size_t i = 0; i < count; ++i)
      touches[i] =
          (int{left[i] > own[2]} | int{right[i] < own[0]} | int{top[i] > own[3]} | int{bottom[i] < own[1]}) ^
          1;
    const auto words = std::bit_cast<std::array<uint64_t, kAtOnce / 8>>(touches);
    for (size_t word = 0; word < words.size(); ++word) {
      for (uint64_t rest = words[word]; rest != 0; rest &= rest - 1) {
        if (!(overlap(box, kept[first + 8 * word + std::countr_zero(rest) / 8], pixel) <= limit))
          return false;
      }
    }
  }
  kept.push_back(box);
  for (int edge = 0; edge < 4; ++edge) edges[edge].push_back(own[edge]);
  if (eta < 1 && limit > 0.5) limit *= eta;
  return true;
}

Ints image_offsets(const Signature& op, const std::vector<Tensor>& operands, int boxes, int counts) {
  if (!op.has(counts)) {
    if (operands[boxes].lod().empty()) fail("it needs rois_num, or the boxes' sequence offsets");
    return operands[boxes].lod().back();
  }
  const int64_t all = operands[boxes].shape()[0];
  Ints offsets = {0};
  for (const int64_t count : to_ints(operands[counts])) {
    if (count < 0 || count > all - offsets.back()) fail("rois_num does not fit the {} boxes", all);
    offsets.push_back(offsets.back() + count);
  }
  if (offsets.back() != all) fail("rois_num adds up to {}, but there are {} boxes", offsets.back(), all);
  return offsets;
}

Tensor counts_between(const Ints& offsets) {
  std::vector<int32_t> counts;
  for (size_t i = 1; i < offsets.size(); ++i)
    counts.push_back(static_cast<int32_t>(offsets[i] - offsets[i - 1]));
  return Tensor::of({std::ssize(counts)}, counts);
}

Tensor table_of(const Floats& numbers, int64_t width, const Ints& offsets, DType dtype) {
  const Tensor table = converted(Tensor::of({offsets.back(), width}, numbers), dtype);
  return offsets.size() > 1 ? table.with_lod({offsets}) : table;
}

}  // namespace pirogue::cpu
