#pragma once

// What the examples read alike in a Hugging Face model's folder.

#include <map>
#include <optional>
#include <string>

#include "examples/common/tokenizer.h"
#include "pirogue/tensor.h"

namespace examples {

// The `eos_token_id` of generation_config.json, or else of config.json. None if neither has one.
std::optional<Ids> read_end_tokens(const std::string& folder);

// The names of the tensors that embed the tokens and that give the logits.
struct VocabularyNames {
  std::string embedding;
  std::string head;
};
// A config that ties the two says only that either may stand for both. If both are stored and they differ, as
// after some kinds of fine-tuning, each is used.
VocabularyNames vocabulary_names(const std::map<std::string, pirogue::Tensor>& tensors, VocabularyNames usual,
                                 bool tied);

}  // namespace examples
