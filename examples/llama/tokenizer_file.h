#pragma once

#include <string>

#include "examples/common/tokenizer.h"

namespace llama {

// From a tokenizer.json of the byte-level kind, as Llama 3's and SmolLM's are. Refuses any other, by the name
// of the setting.
examples::Tokenizer read_tokenizer(const std::string& path);

}  // namespace llama
