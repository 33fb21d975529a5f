#pragma once

// A checkpoint is a .safetensors file of global tensors, so it does not know the mesh.

#include "interpreter/states.h"

namespace pirogue {

// Writes the `declared` states and the extra ones as global tensors. In a job every process calls it, and
// writes its own pieces.
// It fails if a state that started as a weight holds NaN: that must not replace a sound checkpoint.
void save_checkpoint(const States& states, const std::vector<Port>& declared, const std::string& path,
                     Job::Impl* job);

// The file's tensors, mapped. Fails unless they are all the `declared` states, with their types, and extra
// ones.
std::map<std::string, Tensor> map_checkpoint(const std::vector<Port>& declared, const std::string& path,
                                             Job::Impl* job);

}  // namespace pirogue
