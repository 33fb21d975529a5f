#include "examples/common/tokenizer.h"

#include <utf8proc.h>

#include "pirogue/error.h"

namespace examples {

Tokenizer::Tokenizer(Vocabulary vocabulary, const Merges& merges, Rules rules)
    : vocabulary_(std::move(vocabulary)), rules_(std::move(rules)) {
  for (const auto& [spelling, id] : vocabulary_) spellings_[id] = spelling;
  for (size_t i = 0; i < merges.size(); ++i) merge_order_.emplace(merges[i], i);
  // A byte that prints in Latin-1 stands for itself. The others take the code points from 256 on.
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool prints = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    utf8proc_uint8_t encoded[4];
    stand_ins_[byte].assign(encoded, encoded + utf8proc_encode_char(prints ? byte : spare++, encoded));
    bytes_[stand_ins_[byte]] = static_cast<char>(byte);
  }
  rules_.markers.erase("");
}

void Tokenizer::encode_word(std::string_view word, Ids& ids) const {
  std::vector<std::string> parts;
  std::string whole;
  for (const char byte : word) whole += parts.emplace_back(stand_ins_[static_cast<unsigned char>(byte)]);
  if (rules_.knows_whole_words && vocabulary_.contains(whole)) parts = {whole};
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
      throw pirogue::Error(pirogue::Error::Kind::BadInput,
                           "the model's vocabulary has no token '" + part + "'");
    }
    ids.push_back(found->second);
  }
}

Ids Tokenizer::encode(std::string_view text) const {
  Ids ids = rules_.opening;
  while (true) {
    // The first marker; and of those that start there the longest, which comes last in the map.
    size_t start = text.size();
    const std::pair<const std::string, int64_t>* first = nullptr;
    for (const auto& marker : rules_.markers) {
      const size_t at = text.find(marker.first);
      if (at > start) continue;
      start = at;
      first = &marker;
    }
    for (const std::string_view word : split_words(text.substr(0, start), rules_.words))
      encode_word(word, ids);
    if (first == nullptr) return ids;
    ids.push_back(first->second);
    text.remove_prefix(start + first->first.size());
  }
}

std::string Tokenizer::decode(int64_t id) const {
  for (const auto& marker : rules_.markers) {
    if (marker.second == id) return marker.first;
  }
  const auto found = spellings_.find(id);
  if (found == spellings_.end()) return {};  // the embedding may have spare rows
  std::string text;
  for (std::string_view rest = found->second; !rest.empty();) {
    const std::string stand_in(rest.substr(0, first_character_size(rest)));
    const auto byte = bytes_.find(stand_in);
    text += byte != bytes_.end() ? std::string(1, byte->second) : stand_in;
    rest.remove_prefix(stand_in.size());
  }
  return text;
}

}  // namespace examples
