#pragma once

#include <string>
#include <vector>

#include "pirogue/tensor.h"
#include "tools/staged_files.h"

namespace pirogue::tools {

struct Output {
  std::string name;
  Tensor value;
  // The paths written: one for a dense tensor, the values' and then the ids' for selected rows, and one an
  // item for a list.
  std::vector<std::string> files;
};

// Adds .npy files in `folder`, which is made if need be.
void write_outputs(std::vector<Output>& outputs, const std::string& folder, StagedFiles& files);

}  // namespace pirogue::tools
