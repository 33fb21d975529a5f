#pragma once

#include <memory>

#include "interpreter/backend.h"
#include "kernels/kernel.h"

namespace pirogue {

// `kernels` must outlive it.
std::shared_ptr<Backend> make_cpu_backend(const KernelLibrary& kernels);

}  // namespace pirogue
