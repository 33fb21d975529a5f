#pragma once

// What ops and `choose-layout` share to run NCHW images with their channels last.

#include "ir/op_def.h"

namespace pirogue {

// Dim i of an NHWC image is dim kToChannelsLast[i] of the NCHW one.
inline const Ints kToChannelsLast = {0, 2, 3, 1};
// The reverse, which also gives each NCHW dim its place in NHWC.
inline const Ints kToChannelsFirst = {0, 3, 1, 2};

template <class Item>
std::vector<Item> with_channels_last(const std::vector<Item>& by_dim) {
  return {by_dim[0], by_dim[2], by_dim[3], by_dim[1]};
}

// The places in NHWC of some NCHW dims.
Ints axes_in_channels_last(const Ints& axes);

// These serve as `OpDef::to_channels_last`, for an op whose dims are named by
bool move_data_format(const Signature& op, Attrs& attrs);  // `data_format`;
bool move_axis(const Signature& op, Attrs& attrs);         // `axis`, which it works along or reduces;
bool move_axes(const Signature& op, Attrs& attrs);         // `axes`, if it drops none;
bool move_paddings(const Signature& op, Attrs& attrs);     // two `paddings` for each dim;
bool move_shardings(const Signature& op, Attrs& attrs);    // or the attributes of an exchange.

}  // namespace pirogue
