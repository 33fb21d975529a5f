#include "examples/common/tokenizer_files.h"

#include <filesystem>
#include <sstream>

#include "examples/common/json_file.h"

namespace examples {
namespace {

using nlohmann::json;

// The file gives its rule as a regular expression. WordRule::Llama3 does what this one does.
constexpr const char* kLlama3Pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                                       R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse_kind(const std::string& path, const std::string& setting) {
  refuse(path, "its " + setting + " is of a kind that is not supported");
}

// A stage of the file is null, one step, or a sequence of them in `list`.
json steps_of(const json& file, const char* stage, const char* list) {
  const json steps = file.value(stage, json());
  return steps.is_null()                  ? json::array()
         : steps.at("type") == "Sequence" ? steps.at(list)
                                          : json::array({steps});
}

WordRule word_rule(const std::string& path, const json& file) {
  const json steps = steps_of(file, "pre_tokenizer", "pretokenizers");
  if (steps.empty() || steps.size() > 2 || steps.back().at("type") != "ByteLevel")
    refuse_kind(path, "pre_tokenizer");
  require_settings(path, steps.back(), {{"add_prefix_space", false}});
  const json& first = steps.front();
  if (steps.back().value("use_regex", true)) {
    if (steps.size() == 1) return WordRule::Gpt2;
    if (first.at("type") == "Digits" && first.at("individual_digits") == true)
      return WordRule::Gpt2WithLoneDigits;
  } else if (first.at("type") == "Split" && first.at("pattern").value("Regex", "") == kLlama3Pattern) {
    require_settings(path, first, {{"behavior", "Isolated"}, {"invert", false}});
    return WordRule::Llama3;
  }
  refuse_kind(path, "pre_tokenizer");
}

// The tokens that the file puts before every text.
Ids opening_of(const std::string& path, const json& file) {
  Ids ids;
  for (const json& step : steps_of(file, "post_processor", "processors")) {
    if (step.at("type") == "ByteLevel") continue;
    if (step.at("type") != "TemplateProcessing") refuse_kind(path, "post_processor");
    const json& parts = step.at("single");
    if (parts.empty() || !parts.back().contains("Sequence")) refuse_kind(path, "post_processor");
    for (size_t i = 0; i + 1 < parts.size(); ++i) {
      const std::string name = parts[i].at("SpecialToken").at("id");
      for (const int64_t id : step.at("special_tokens").at(name).at("ids")) ids.push_back(id);
    }
  }
  return ids;
}

// A merge is written as a list of two, or in older files as one string with a space in it.
Tokenizer::Merges merges_of(const std::string& path, const json& model) {
  Tokenizer::Merges merges;
  for (const json& merge : model.at("merges")) {
    if (merge.is_array()) {
      merges.emplace_back(merge.at(0), merge.at(1));
      continue;
    }
    const std::string pair = merge;
    const size_t space = pair.find(' ');
    if (space == std::string::npos) refuse(path, "the merge '" + pair + "' is not a pair of tokens");
    merges.emplace_back(pair.substr(0, space), pair.substr(space + 1));
  }
  return merges;
}

Tokenizer::Merges read_merges(const std::string& path) {
  Tokenizer::Merges merges;
  std::ifstream file = open_file(path);
  for (std::string line; std::getline(file, line);) {
    std::string left;
    std::string right;
    std::istringstream(line) >> left >> right;
    if (left.empty() || line.starts_with("#version")) continue;
    if (right.empty()) refuse(path, "the line '" + line + "' is not a pair of tokens");
    merges.emplace_back(left, right);
  }
  return merges;
}

// What a Tokenizer is made of.
struct Parts {
  Tokenizer::Vocabulary vocabulary;
  Tokenizer::Merges merges;
  Tokenizer::Rules rules;
};

// A token is written as its text, or as an object with settings.
std::string content_of(const std::string& path, const json& token) {
  if (token.is_string()) return token;
  require_settings(path, token, {{"lstrip", false}, {"rstrip", false}, {"single_word", false}});
  return token.at("content");
}

Parts parts_of(const std::string& path, const json& file) {
  if (!file.value("normalizer", json()).is_null()) refuse_kind(path, "normalizer");
  const json& model = file.at("model");
  // The oldest files, GPT-2's among them, name no type.
  if (model.value("type", "BPE") != "BPE" || !model.contains("merges") || model.value("byte_fallback", false))
    refuse_kind(path, "model");
  Tokenizer::Rules rules{.words = word_rule(path, file),
                         .knows_whole_words = model.value("ignore_merges", false),
                         .opening = opening_of(path, file)};
  for (const json& token : file.value("added_tokens", json::array()))
    rules.markers.emplace(content_of(path, token), token.at("id").get<int64_t>());
  return {model.at("vocab").get<Tokenizer::Vocabulary>(), merges_of(path, model), std::move(rules)};
}

Parts read_older_files(const std::string& folder) {
  Parts parts{read_json(folder + "/vocab.json",
                        [](const json& tokens) { return tokens.get<Tokenizer::Vocabulary>(); }),
              read_merges(folder + "/merges.txt")};
  if (const auto end = parts.vocabulary.find("<|endoftext|>"); end != parts.vocabulary.end())
    parts.rules.markers.insert(*end);
  read_json_if_there(folder + "/tokenizer_config.json", [&](const std::string& path, const json& config) {
    require_settings(path, config, {{"add_prefix_space", false}, {"add_bos_token", false}});
  });
  return parts;
}

// Settings such as pad_token name tokens of the vocabulary, which no word is then merged with.
void mark_special_tokens(const std::string& path, const json& settings, Parts& parts) {
  for (const auto& setting : settings.items()) {
    if (!setting.key().ends_with("_token") && !setting.key().ends_with("_special_tokens")) continue;
    for (const json& token : setting.value().is_array() ? setting.value() : json::array({setting.value()})) {
      if (!token.is_string() && !token.contains("content")) continue;
      const auto found = parts.vocabulary.find(content_of(path, token));
      if (found != parts.vocabulary.end()) parts.rules.markers.insert(*found);
    }
  }
}

void read_added_tokens(const std::string& folder, Parts& parts) {
  read_json_if_there(folder + "/tokenizer_config.json", [&](const std::string& path, const json& config) {
    const json added = config.value("added_tokens_decoder", json::object());
    for (const auto& token : added.items())
      parts.rules.markers.emplace(content_of(path, token.value()), json::parse(token.key()).get<int64_t>());
    mark_special_tokens(path, config, parts);
  });
  read_json_if_there(folder + "/added_tokens.json", [&](const std::string& /*path*/, const json& added) {
    for (const auto& token : added.items())
      parts.rules.markers.emplace(token.key(), token.value().get<int64_t>());
  });
  read_json_if_there(folder + "/special_tokens_map.json", [&](const std::string& path, const json& settings) {
    mark_special_tokens(path, settings, parts);
  });
}

}  // namespace

Tokenizer read_tokenizer(const std::string& folder) {
  const std::string path = folder + "/tokenizer.json";
  const bool is_older = !std::filesystem::exists(path) && std::filesystem::exists(folder + "/vocab.json");
  Parts parts = is_older ? read_older_files(folder)
                         : read_json(path, [&](const json& file) { return parts_of(path, file); });
  read_added_tokens(folder, parts);
  return {std::move(parts.vocabulary), parts.merges, std::move(parts.rules)};
}

}  // namespace examples
