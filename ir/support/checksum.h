#pragma once

#include <cstdint>
#include <string_view>

#include "pirogue/tensor.h"

namespace pirogue {

// The 64 bits of XXH3.
uint64_t checksum(std::string_view bytes);
// Of its elements. Of a mapped file, only a few megabytes are in memory at a time.
uint64_t checksum(const Tensor& tensor);

}  // namespace pirogue
