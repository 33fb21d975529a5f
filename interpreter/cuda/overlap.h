#pragma once

#include "ir/op_def.h"

namespace pirogue::cuda {

// Readies a rank's program for communication that runs beside compute. An `await` op then stands where the
// exchanges before it must have ended. It reads their operands and results, so the memory plan lends those to
// nothing else meanwhile. Work that needs no pending exchange is moved up before it.
void overlap_exchanges(Module& module);

bool is_await(const Op& op);

}  // namespace pirogue::cuda
