#include "examples/gpt2/tokenizer.h"

#include <utf8proc.h>

#include "pirogue/error.h"

namespace gpt2 {
namespace {

constexpr std::string_view kEndOfText = "<|endoftext|>";

enum class Class { Letter, Number, Space, Other };

struct Character {
  Class kind;
  size_t size;  // in bytes
};

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (size <= 0) return {Class::Other, 1};
  const char family = utf8proc_category_string(code)[0];
  const bool is_space = family == 'Z' || (code >= '\t' && code <= '\r') || code == 0x85;
  const Class kind = is_space        ? Class::Space
                     : family == 'L' ? Class::Letter
                     : family == 'N' ? Class::Number
                                     : Class::Other;
  return {kind, static_cast<size_t>(size)};
}

size_t first_word_size(std::string_view text) {
  for (const std::string_view contraction : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(contraction)) return contraction.size();
  }
  size_t size =
      text[0] == ' ' && text.size() > 1 && first_character(text.substr(1)).kind != Class::Space ? 1 : 0;
  const Class kind = first_character(text.substr(size)).kind;
  size_t last_start = 0;
  while (size < text.size()) {
    const Character next = first_character(text.substr(size));
    if (next.kind != kind) break;
    last_start = size;
    size += next.size;
  }
  // A run of space leaves its last character to what follows.
  return kind == Class::Space && size < text.size() && last_start > 0 ? last_start : size;
}

}  // namespace

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, first_word_size(text)));
    text.remove_prefix(words.back().size());
  }
  return words;
}

Tokenizer::Tokenizer(Vocabulary vocabulary, const Merges& merges) : vocabulary_(std::move(vocabulary)) {
  for (const auto& [spelling, id] : vocabulary_) spellings_[id] = spelling;
  for (size_t i = 0; i < merges.size(); ++i) merge_order_.emplace(merges[i], i);
  // A byte that prints in Latin-1 stands for itself. The others take the code points from 256 on.
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool prints = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    utf8proc_uint8_t encoded[4];
    stand_ins_[byte].assign(encoded, encoded + utf8proc_encode_char(prints ? byte : spare++, encoded));
    bytes_[stand_ins_[byte]] = static_cast<char>(byte);
  }
  const auto end = vocabulary_.find(std::string(kEndOfText));
  if (end != vocabulary_.end()) end_of_text_ = end->second;
}

void Tokenizer::encode_word(std::string_view word, Ids& ids) const {
  std::vector<std::string> parts;
  for (const char byte : word) parts.push_back(stand_ins_[static_cast<unsigned char>(byte)]);
  while (true) {
    auto best = merge_order_.end();
    for (size_t i = 0; i + 1 < parts.size(); ++i) {
      const auto merge = merge_order_.find({parts[i], parts[i + 1]});
      if (merge != merge_order_.end() && (best == merge_order_.end() || merge->second < best->second))
        best = merge;
    }
    if (best == merge_order_.end()) break;
    const auto& [left, right] = best->first;
    std::vector<std::string> merged;
    for (size_t i = 0; i < parts.size(); ++i) {
      merged.push_back(parts[i]);
      if (i + 1 < parts.size() && parts[i] == left && parts[i + 1] == right) merged.back() += parts[++i];
    }
    parts = std::move(merged);
  }
  for (const std::string& part : parts) {
    const auto found = vocabulary_.find(part);
    if (found == vocabulary_.end()) {
      throw pirogue::Error(pirogue::Error::Kind::BadInput, "it has no token '" + part + "'", "vocab.json");
    }
    ids.push_back(found->second);
  }
}

Ids Tokenizer::encode(std::string_view text) const {
  Ids ids;
  while (true) {
    const size_t marker = end_of_text_ >= 0 ? text.find(kEndOfText) : std::string_view::npos;
    for (const std::string_view word : split_words(text.substr(0, marker))) encode_word(word, ids);
    if (marker == std::string_view::npos) return ids;
    ids.push_back(end_of_text_);
    text.remove_prefix(marker + kEndOfText.size());
  }
}

std::string Tokenizer::decode(int64_t id) const {
  const auto found = spellings_.find(id);
  if (found == spellings_.end()) return {};  // the embedding may have spare rows
  std::string text;
  for (std::string_view rest = found->second; !rest.empty();) {
    const std::string stand_in(rest.substr(0, first_character(rest).size));
    const auto byte = bytes_.find(stand_in);
    text += byte != bytes_.end() ? std::string(1, byte->second) : stand_in;
    rest.remove_prefix(stand_in.size());
  }
  return text;
}

}  // namespace gpt2
