#pragma once

// A small tensor on the command line, in JSON: 5, true or [[320, 320]].

#include <string>

#include "pirogue/tensor.h"

namespace pirogue::tools {

bool looks_written_out(const std::string& text);
// Fails if more than rounding would be lost in `dtype`.
Tensor written_tensor(const std::string& text, DType dtype);

}  // namespace pirogue::tools
