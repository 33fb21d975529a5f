#include "examples/llama/tokenizer_file.h"

#include "examples/common/json_file.h"

namespace llama {
namespace {

using examples::require_settings;
using examples::Tokenizer;
using examples::WordRule;
using nlohmann::json;

// The file gives its rule as a regular expression. WordRule::Llama3 does what this one does.
constexpr const char* kLlama3Pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                                       R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse_kind(const std::string& path, const std::string& setting) {
  examples::refuse(path, "its " + setting + " is of a kind that is not supported; give the text with --ids");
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
examples::Ids opening_of(const std::string& path, const json& file) {
  examples::Ids ids;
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
    if (space == std::string::npos)
      examples::refuse(path, "the merge '" + pair + "' is not a pair of tokens");
    merges.emplace_back(pair.substr(0, space), pair.substr(space + 1));
  }
  return merges;
}

Tokenizer tokenizer_of(const std::string& path, const json& file) {
  if (!file.value("normalizer", json()).is_null()) refuse_kind(path, "normalizer");
  const json& model = file.at("model");
  if (model.at("type") != "BPE" || model.value("byte_fallback", false)) refuse_kind(path, "model");
  Tokenizer::Rules rules{.words = word_rule(path, file),
                         .knows_whole_words = model.value("ignore_merges", false),
                         .opening = opening_of(path, file)};
  for (const json& token : file.value("added_tokens", json::array())) {
    require_settings(path, token, {{"lstrip", false}, {"rstrip", false}, {"single_word", false}});
    rules.markers.emplace(token.at("content").get<std::string>(), token.at("id").get<int64_t>());
  }
  return {model.at("vocab").get<Tokenizer::Vocabulary>(), merges_of(path, model), std::move(rules)};
}

}  // namespace

Tokenizer read_tokenizer(const std::string& path) {
  return examples::read_json(path, [&](const json& file) { return tokenizer_of(path, file); });
}

}  // namespace llama
