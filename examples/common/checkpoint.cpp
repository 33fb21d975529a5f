#include "examples/common/checkpoint.h"

#include <cstring>

#include "examples/common/json_file.h"

namespace examples {

std::optional<Ids> read_end_tokens(const std::string& folder) {
  using nlohmann::json;
  std::optional<Ids> ids;
  for (const char* name : {"/config.json", "/generation_config.json"}) {
    read_json_if_there(folder + name, [&](const std::string& path, const json& settings) {
      const json given = settings.value("eos_token_id", json());
      if (given.is_null()) return;
      ids.emplace();
      for (const json& id : given.is_array() ? given : json::array({given})) {
        if (!id.is_number_integer())
          refuse(path,
                 "its eos_token_id is " + given.dump() + ", but must be a token's id or a list of them");
        ids->push_back(id);
      }
    });
  }
  return ids;
}

VocabularyNames vocabulary_names(const std::map<std::string, pirogue::Tensor>& tensors, VocabularyNames usual,
                                 bool tied) {
  if (!tied) return usual;
  if (!tensors.contains(usual.head)) return {usual.embedding, usual.embedding};
  if (!tensors.contains(usual.embedding)) return {usual.head, usual.head};
  const pirogue::Tensor& embedding = tensors.at(usual.embedding);
  const pirogue::Tensor& head = tensors.at(usual.head);
  const bool is_a_copy = head.dtype() == embedding.dtype() && head.shape() == embedding.shape() &&
                         std::memcmp(head.data(), embedding.data(), head.byte_size()) == 0;
  if (is_a_copy) usual.head = usual.embedding;
  return usual;
}

}  // namespace examples
