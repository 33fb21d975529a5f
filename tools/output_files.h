#pragma once

#include <string>
#include <vector>

#include "pirogue/tensor.h"

namespace pirogue::tools {

struct Output {
  std::string name;
  Tensor value;
  // The paths written: one for a dense tensor, the values' and then the ids' for selected rows, and one an
  // item for a list.
  std::vector<std::string> files;
};

// Writes .npy files into `folder`, which is made if need be. None appears unless all are written whole.
void write_outputs(std::vector<Output>& outputs, const std::string& folder);

}  // namespace pirogue::tools
