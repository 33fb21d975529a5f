#pragma once

// Reading a model's folder, as Hugging Face lays it out.

#include <string>

#include "examples/gpt2/model.h"

namespace gpt2 {

// From config.json and model.safetensors.
Checkpoint read_checkpoint(const std::string& folder);

}  // namespace gpt2
