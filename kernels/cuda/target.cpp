#include "kernels/cuda/kernel.h"

namespace pirogue::cuda {

Target target_for(Precision /*precision*/) { return {}; }

}  // namespace pirogue::cuda
