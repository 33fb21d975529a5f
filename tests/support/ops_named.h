#pragma once

#include "ir/module.h"

namespace pirogue {

// The top-level ops of that name.
inline std::vector<const Op*> ops_named(const Module& module, std::string_view name) {
  std::vector<const Op*> ops;
  for (const Op& op : module.body.ops) {
    if (op.name == name) ops.push_back(&op);
  }
  return ops;
}

}  // namespace pirogue
