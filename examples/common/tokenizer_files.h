#pragma once

#include <string>

#include "examples/common/tokenizer.h"

namespace examples {

// From a Hugging Face folder's tokenizer.json, or else its vocab.json and merges.txt, with the tokens that
// the files beside those add. It must be of the byte-level kind, as GPT-2's, Llama 3's and SmolLM's are: any
// other is refused, by the name of the setting.
Tokenizer read_tokenizer(const std::string& folder);

}  // namespace examples
