#include "ir/ops/channels_last.h"

#include <algorithm>

#include "ir/ops/support.h"
#include "ir/sharding/distribution.h"

namespace pirogue {

Ints axes_in_channels_last(const Ints& axes) {
  Ints moved;
  for (const int64_t axis : axes) moved.push_back(kToChannelsFirst[wrap_axis(axis, 4)]);
  return moved;
}

bool move_data_format(const Signature& op, Attrs& attrs) {
  attrs.set("data_format", "NHWC");
  return channel_dim_of(op) == 1;
}

bool move_axis(const Signature& op, Attrs& attrs) {
  if (attrs.has("flatten") && attrs.flag("flatten")) return false;
  const Ints* list = op.attrs.at("axis").get_if<Ints>();
  const Ints moved = axes_in_channels_last(list != nullptr ? *list : Ints{op.attrs.integer("axis")});
  attrs.set("axis", list != nullptr ? Attribute(moved) : Attribute(moved[0]));
  const auto takes = [&](int64_t dim) { return std::find(moved.begin(), moved.end(), dim) != moved.end(); };
  // Without the channels, or without the height and the width, the two layouts are the same.
  return op.result().rank() == 4 || takes(3) || (takes(1) && takes(2));
}

bool move_axes(const Signature& op, Attrs& attrs) {
  attrs.set("axes", axes_in_channels_last(op.attrs.ints("axes")));
  return op.result().rank() == 4;
}

bool move_paddings(const Signature& op, Attrs& attrs) {
  Ints paddings;
  for (const int64_t dim : kToChannelsLast) {
    for (const int side : {0, 1}) paddings.push_back(op.attrs.ints("paddings")[2 * dim + side]);
  }
  attrs.set("paddings", paddings);
  return true;
}

bool move_shardings(const Signature& op, Attrs& attrs) {
  Distribution to =
      Distribution::decode(op.attrs.sharding("to"), op.attrs.ints("windows"), op.attrs.ints("shape"));
  to.windows.resize(4);
  to.windows = with_channels_last(to.windows);
  attrs.set("windows", to.encoded_windows());
  attrs.set("shape", with_channels_last(op.attrs.ints("shape")));
  for (const char* name : {"from", "to"}) {
    Sharding sharding = op.attrs.sharding(name);
    sharding.dims = with_channels_last(sharding.dims);
    attrs.set(name, std::move(sharding));
  }
  return true;
}

}  // namespace pirogue
