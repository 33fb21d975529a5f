#include "kernels/common/merge.h"

#include "ir/op_def.h"

namespace pirogue {

Merge::Merge(const Signature& op) {
  if (op.def->name == "scatter") {
    kind = op.attrs.flag("overwrite") ? kAssign : kAdd;
    include_self = false;
  } else if (op.def->name == "put_along_axis") {
    const std::string& reduce = op.attrs.string("reduce");
    kind = reduce == "assign" ? kAssign
           : reduce == "add"  ? kAdd
           : reduce == "mean" ? kMean
           : reduce == "amin" ? kMin
           : reduce == "amax" ? kMax
                              : kMultiply;
    include_self = op.attrs.flag("include_self");
  }
}

}  // namespace pirogue
