#pragma once

#include "pirogue/tensor.h"

namespace pirogue {

// If `tensor` lies in a mapped file, takes the pages that have been read out of this process's memory. They
// stay in the system's cache, and come back when they are next read. Any other memory is left alone.
void release_file_pages(const Tensor& tensor);

}  // namespace pirogue
