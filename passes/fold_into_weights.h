#pragma once

#include "ir/module.h"

namespace pirogue {

// An imported model keeps its attention heads inside one dim of a weight, and reshapes the activations beside
// the matmul. Where an annotation on that dim cannot pass through the reshape, this reshapes the weight
// instead, at load, contracts it with einsum, and splits it on its heads. Types must be static.
void fold_reshapes_into_weights(Module& module);

}  // namespace pirogue
