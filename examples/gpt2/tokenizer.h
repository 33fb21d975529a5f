#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace gpt2 {

using Ids = std::vector<int64_t>;

// GPT-2's byte-level byte-pair encoding.
class Tokenizer {
 public:
  // Both are spelled as the model's files spell them, with a printable character standing for each byte.
  using Vocabulary = std::unordered_map<std::string, int64_t>;
  using Merges = std::vector<std::pair<std::string, std::string>>;  // the first is applied first

  Tokenizer(Vocabulary vocabulary, const Merges& merges);

  // Bytes that are not UTF-8 count as punctuation.
  Ids encode(std::string_view text) const;
  // A token's bytes, which may be part of a character.
  std::string decode(int64_t id) const;
  bool ends_text(int64_t id) const { return id == end_of_text_; }

 private:
  void encode_word(std::string_view word, Ids& ids) const;

  Vocabulary vocabulary_;
  std::unordered_map<int64_t, std::string> spellings_;
  std::map<std::pair<std::string, std::string>, size_t> merge_order_;
  std::array<std::string, 256> stand_ins_;       // by byte
  std::unordered_map<std::string, char> bytes_;  // by stand-in
  int64_t end_of_text_ = -1;
};

// Cuts text into the pieces that no token crosses: contractions; runs of letters, of digits or of other
// signs, each with one space before it; and runs of space.
std::vector<std::string_view> split_words(std::string_view text);

}  // namespace gpt2
