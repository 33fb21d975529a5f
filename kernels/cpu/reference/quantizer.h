#pragma once

#include <cstdint>

#include "ir/ops/narrow.h"

namespace pirogue::cpu {

// Writes one column of a stored layout. `weights` are finite, padded with zeros to whole blocks, and
// overwritten.
void quantize_column(const NarrowLayout& layout, float* weights, uint8_t* stored);

}  // namespace pirogue::cpu
