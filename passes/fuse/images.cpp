#include "passes/fuse/images.h"

#include <algorithm>

#include "ir/op_def.h"

namespace pirogue {

bool is_channels_first_convolution(const Op& op) {
  return op.def->channels_last == ChannelsLast::Preferred && op.attrs.has("data_format") &&
         op.attrs.string("data_format") != "NHWC";
}

std::vector<bool> find_images(const Module& module) {
  std::vector<bool> images(module.values.size());
  walk(module.body, [&](const Op& op) {
    if (op.def == nullptr || op.results.size() != 1) return;
    const Type& type = module.type(op.results[0]);
    if (type.rank() != 4 || !type.is_static() || !type.lod.empty()) return;
    const auto is_image = [&](ValueId id) { return id != kNoValue && images[id]; };
    const ChannelsLast when = op.def->channels_last;
    const bool follows = when == ChannelsLast::WithFirst || when == ChannelsLast::WithAll;
    images[op.results[0]] = is_channels_first_convolution(op) ||
                            (follows && std::any_of(op.operands.begin(), op.operands.end(), is_image));
  });
  return images;
}

}  // namespace pirogue
