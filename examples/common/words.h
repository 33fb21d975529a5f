#pragma once

// Cutting text into the pieces that no token crosses. Bytes that are not UTF-8 count as punctuation.

#include <string_view>
#include <vector>

namespace examples {

enum class WordRule : unsigned char {
  // Contractions; runs of letters, of digits or of other signs, each with one space before it; runs of space.
  Gpt2,
  // The same, after each digit is set apart.
  Gpt2WithLoneDigits,
  // Letters take any one sign before them, digits go in threes, and line ends stay with what they follow.
  Llama3,
};

std::vector<std::string_view> split_words(std::string_view text, WordRule rule = WordRule::Gpt2);

// How many bytes the first character of `text` takes.
size_t first_character_size(std::string_view text);

}  // namespace examples
