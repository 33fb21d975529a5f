#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "examples/common/words.h"

namespace examples {

using Ids = std::vector<int64_t>;

// Byte-level byte-pair encoding, as GPT-2 brought it in.
class Tokenizer {
 public:
  // Both are spelled as the model's files spell them, with a printable character standing for each byte.
  using Vocabulary = std::unordered_map<std::string, int64_t>;
  using Merges = std::vector<std::pair<std::string, std::string>>;  // the first is applied first

  struct Rules {
    WordRule words = WordRule::Gpt2;
    bool knows_whole_words = false;  // a word that is a token is taken as one, whatever the merges would do
    Ids opening;                     // comes before every text
    std::map<std::string, int64_t> markers;  // such as <|endoftext|>: one token wherever it stands
  };

  Tokenizer(Vocabulary vocabulary, const Merges& merges, Rules rules);

  Ids encode(std::string_view text) const;
  // A token's bytes, which may be part of a character.
  std::string decode(int64_t id) const;
  const Rules& rules() const { return rules_; }

 private:
  void encode_word(std::string_view word, Ids& ids) const;

  Vocabulary vocabulary_;
  Rules rules_;
  std::unordered_map<int64_t, std::string> spellings_;
  std::map<std::pair<std::string, std::string>, size_t> merge_order_;
  std::array<std::string, 256> stand_ins_;       // by byte
  std::unordered_map<std::string, char> bytes_;  // by stand-in
};

}  // namespace examples
