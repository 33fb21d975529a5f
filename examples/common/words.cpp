#include "examples/common/words.h"

#include <utf8proc.h>

#include <algorithm>
#include <cctype>

namespace examples {
namespace {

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

// Where the characters of one class that begin at `start` end, after `most` of them at the latest.
size_t end_of_run(std::string_view text, size_t start, Class kind, size_t most = std::string_view::npos) {
  for (; start < text.size() && most > 0; --most) {
    const Character next = first_character(text.substr(start));
    if (next.kind != kind) break;
    start += next.size;
  }
  return start;
}

// The size of the contraction that `text` starts with, or 0.
size_t contraction_size(std::string_view text, bool in_any_case) {
  const auto same = [&](char wanted, unsigned char given) {
    return wanted == (in_any_case ? std::tolower(given) : given);
  };
  for (const std::string_view contraction : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (std::ranges::equal(contraction, text.substr(0, contraction.size()), same)) return contraction.size();
  }
  return 0;
}

// A run of space leaves its last character to what follows, unless that is its only one.
size_t space_size(std::string_view text) {
  const size_t end = end_of_run(text, 0, Class::Space);
  size_t last_start = 0;
  for (size_t at = 0; at < end; at += first_character_size(text.substr(at))) last_start = at;
  return end < text.size() && last_start > 0 ? last_start : end;
}

size_t gpt2_word_size(std::string_view text) {
  if (const size_t size = contraction_size(text, false)) return size;
  const size_t start = text[0] == ' ' && text.size() > 1 ? 1 : 0;
  const Class kind = first_character(text.substr(start)).kind;
  return kind == Class::Space ? space_size(text) : end_of_run(text, start, kind);
}

size_t llama3_word_size(std::string_view text) {
  constexpr std::string_view kLineEnds = "\r\n";
  if (const size_t size = contraction_size(text, true)) return size;
  const Character first = first_character(text);
  if (first.kind == Class::Number) return end_of_run(text, 0, Class::Number, 3);
  const size_t letters = end_of_run(text, first.size, Class::Letter);
  const bool may_lead = kLineEnds.find(text[0]) == std::string_view::npos;
  if (first.kind == Class::Letter || (may_lead && letters > first.size)) return letters;
  const size_t start = text[0] == ' ' ? 1 : 0;
  if (const size_t signs = end_of_run(text, start, Class::Other); signs > start)
    return std::min(text.find_first_not_of(kLineEnds, signs), text.size());
  const size_t last_line_end = text.substr(0, end_of_run(text, 0, Class::Space)).find_last_of(kLineEnds);
  return last_line_end != std::string_view::npos ? last_line_end + 1 : space_size(text);
}

// The size of the digit that `text` starts with, or else of all that comes before its first digit.
size_t size_up_to_digit(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const Character next = first_character(text.substr(at));
    if (next.kind == Class::Number) return at > 0 ? at : next.size;
    at += next.size;
  }
  return text.size();
}

std::vector<std::string_view> cut(std::string_view text, size_t (*first_size)(std::string_view)) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    pieces.push_back(text.substr(0, first_size(text)));
    text.remove_prefix(pieces.back().size());
  }
  return pieces;
}

}  // namespace

std::vector<std::string_view> split_words(std::string_view text, WordRule rule) {
  if (rule != WordRule::Gpt2WithLoneDigits)
    return cut(text, rule == WordRule::Gpt2 ? gpt2_word_size : llama3_word_size);
  std::vector<std::string_view> words;
  for (const std::string_view stretch : cut(text, size_up_to_digit)) {
    for (const std::string_view word : cut(stretch, gpt2_word_size)) words.push_back(word);
  }
  return words;
}

size_t first_character_size(std::string_view text) { return first_character(text).size; }

}  // namespace examples
