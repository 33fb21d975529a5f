#pragma once

// The boxes of a `roi_align`, checked, for its plain kernel and its tuned one.

#include "kernels/common/sampling.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {

template <class T>
struct BoxSides {
  BoxSides(const RoiAlign& align, const T* box)
      : rows(align.side(box[1], box[3], align.bins_down)),
        columns(align.side(box[0], box[2], align.bins_across)) {
    const int side = rows.samples < 0 ? 1 : 0;
    if (rows.samples < 0 || columns.samples < 0)
      fail("a box from {} to {} is not finite, or takes too many samples", box[side], box[side + 2]);
  }

  int64_t samples() const { return rows.samples * columns.samples; }  // in a bin

  RoiAlign::Side<T> rows;
  RoiAlign::Side<T> columns;
};

class BoxesByImage {
 public:
  explicit BoxesByImage(const Signature& op)
      : images_(op.operand(0).shape[0]),
        boxes_(op.operand(1).shape[0]),
        offsets_(RoiAlign::offsets_of_boxes(op)),
        has_counts_(op.has(2)),
        read_(op.has(2) ? op.operand(2) : Type{}) {}

  // Calls `visit(image, first box, count)`.
  template <class Visit>
  void for_each_image(const KernelArgs& args, const Visit& visit) const {
    int64_t first = 0;
    for (int64_t image = 0; image < images_; ++image) {
      const int64_t count =
          has_counts_ ? read_(args.operands[2], image) : offsets_[image + 1] - offsets_[image];
      if (count < 0 || count > boxes_ - first) fail("boxes_num does not add up to the {} boxes", boxes_);
      if (count > 0) visit(image, first, count);
      first += count;
    }
    if (first != boxes_) fail("boxes_num adds up to {}, but there are {} boxes", first, boxes_);
  }

 private:
  int64_t images_;
  int64_t boxes_;
  Ints offsets_;
  bool has_counts_;
  IndexReader read_;
};

}  // namespace pirogue::cpu
