#pragma once

#include "kernels/kernel.h"

namespace pirogue::cpu {

// Adds every plain kernel, behind whatever `library` has already.
void add_reference_kernels(KernelLibrary& library);

}  // namespace pirogue::cpu
