#include "passes/fuse/images.h"

#include <algorithm>

#include "ir/op_def.h"
#include "passes/fuse/facts.h"

namespace pirogue {
namespace {

bool keeps_dims(const Op& op) {
  return op.def->has(kElementwise) || op.name.ends_with("_interp") ||
         is_one_of(op,
                   {"assign", "reshard", "fetch_window", "concat", "pool2d", "batch_norm", "prelu", "slice",
                    "strided_slice", "pad", "softmax", "log_softmax", "sum", "mean", "max", "min"});
}

}  // namespace

bool is_channels_first_convolution(const Op& op) {
  return is_one_of(op, {"conv2d", "depthwise_conv2d", "conv2d_transpose", "depthwise_conv2d_transpose"}) &&
         op.attrs.has("data_format") && op.attrs.string("data_format") != "NHWC";
}

std::vector<bool> find_images(const Module& module) {
  std::vector<bool> images(module.values.size());
  walk(module.body, [&](const Op& op) {
    if (op.def == nullptr || op.results.size() != 1) return;
    const Type& type = module.type(op.results[0]);
    if (type.rank() != 4 || !type.is_static() || !type.lod.empty()) return;
    const auto is_image = [&](ValueId id) { return id != kNoValue && images[id]; };
    images[op.results[0]] = is_channels_first_convolution(op) ||
                            (keeps_dims(op) && std::any_of(op.operands.begin(), op.operands.end(), is_image));
  });
  return images;
}

}  // namespace pirogue
