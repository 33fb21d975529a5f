#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>

#include "tests/fuzz/proto_fields.h"

namespace pirogue::fuzz {
namespace {

using Tokens = std::vector<std::string_view>;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) {
  return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '.';
}
bool is_number(std::string_view token) { return is_digit(token[0]) || token[0] == '-' || token == "?"; }
bool is_name(std::string_view token) { return token.size() > 1 || is_in_name(token[0]); }
bool is_opening(std::string_view token) { return token == "[" || token == "{" || token == "("; }
bool is_closing(std::string_view token) { return token == "]" || token == "}" || token == ")"; }

// Names, numbers, quoted strings and single other characters, of text, JSON or Python; without the spaces.
Tokens tokens_of(std::string_view text) {
  Tokens tokens;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    const char first = text[at];
    end = at + 1;
    if (first == '"' || first == '\'') {
      end = std::min(text.find(first, end), text.size() - 1) + 1;
    } else if (is_in_name(first) || first == '%' || first == '@' || first == '-') {
      while (end < text.size() && (is_in_name(text[end]) || text[end] == '-')) ++end;
    }
    if (first != ' ') tokens.push_back(text.substr(at, end - at));
  }
  return tokens;
}

// From the token at `first` up to the end of its list item or line.
std::string_view item_at(const Tokens& tokens, size_t first) {
  size_t end = first;
  for (int depth = 0; end < tokens.size(); ++end) {
    if (depth == 0 && (tokens[end] == "," || tokens[end] == "\n" || is_closing(tokens[end]))) break;
    depth += static_cast<int>(is_opening(tokens[end])) - static_cast<int>(is_closing(tokens[end]));
  }
  return {tokens[first].begin(), end == first ? tokens[first].begin() : tokens[end - 1].end()};
}

// `part` lies in `text`.
std::string with_replaced(std::string_view text, std::string_view part, std::string_view replacement) {
  return std::string(text).replace(part.data() - text.data(), part.size(), replacement);
}

std::string with_inserted(std::string text, std::string_view after, std::string_view addition) {
  const size_t at = text.find(after);
  return at == std::string::npos ? text : text.insert(at + after.size(), addition);
}

bool is_plain_string(std::string_view bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](char c) { return c >= ' '; });
}

class Mutator {
 public:
  explicit Mutator(uint32_t seed) : random_(seed) {}

  std::string in_tokens(std::string_view text, std::string_view donor) {
    const Tokens tokens = tokens_of(text);
    const Tokens spare = tokens_of(donor);
    if (tokens.empty() || spare.empty()) return std::string(text);
    const size_t choice = below(10);
    if (choice < 4) return with_new_number(text, tokens, /*everywhere=*/choice == 0);
    if (choice < 7) return with_other_name(text, tokens, spare);
    return with_other_item(text, tokens, spare);
  }

  // Adds what few seeds have: other kinds of value, sequence offsets, and attributes given at run time.
  std::string in_program(std::string_view text, std::string_view donor) {
    constexpr std::string_view kDTypes[] = {"i64",  "i32", "f32", "f64",  "f16",
                                            "bf16", "i8",  "u8",  "bool", "c64"};
    const Tokens tokens = tokens_of(text);
    if (tokens.size() < 4 || !one_in(4)) return in_tokens(text, donor);
    const auto after = [&](std::string_view symbol) {
      return find(tokens, [&](size_t at) { return at > 0 && tokens[at - 1] == symbol; });
    };
    const size_t type = after(one_in(3) ? "<" : ":");
    const size_t choice = below(6);
    if (choice < 2) return with_replaced(text, tokens[type], kDTypes[below(std::size(kDTypes))]);
    if (choice == 2) {
      const std::string_view rest = text.substr(tokens[type].data() - text.data());
      const std::string_view dense = rest.substr(0, rest.find(']') + 1);
      return with_replaced(text, dense, (one_in(2) ? "list<" : "selected_rows<") + std::string(dense) + ">");
    }
    if (choice == 3) return with_inserted(std::string(text), "data() {", "lod_level = 1, ");
    constexpr std::string_view kShapes[] = {"[]", "[1]", "[2]", "[4]", "[?]", "[0]"};
    const std::string input = " %given = data() {name = \"given\"} : " + std::string(kDTypes[below(3)]) +
                              std::string(kShapes[below(std::size(kShapes))]);
    return with_inserted(with_replaced(text, item_at(tokens, after("=")), "%given"), "program {", input);
  }

  std::string in_protobuf(std::string_view bytes, std::string_view donor) {
    std::vector<ProtoField> fields = fields_of(bytes);
    if (fields.empty()) return std::string(bytes);
    const auto chosen = fields.begin() + static_cast<ptrdiff_t>(below(fields.size()));
    std::vector<ProtoField> alike = fields_of(donor);
    const ProtoField stranger = alike.empty() ? *chosen : alike[below(alike.size())];
    std::erase_if(alike, [&](const ProtoField& field) { return field.number != chosen->number; });
    const ProtoField spare = alike.empty() ? *chosen : alike[below(alike.size())];
    const size_t choice = below(24);
    if (choice == 0) {
      fields.erase(chosen);
    } else if (choice < 3) {
      fields.insert(chosen, choice == 1 ? spare : stranger);
    } else if (choice == 3 || (chosen->kind == ProtoField::Bytes && is_plain_string(chosen->bytes))) {
      *chosen = spare;
    } else if (chosen->kind == ProtoField::Bytes) {
      chosen->bytes = in_protobuf(chosen->bytes, spare.bytes);
    } else {
      chosen->integer = integer();
      chosen->real = real();
    }
    return message_of(fields);
  }

  // Changes one number of 4 or 8 bytes where it lies. Small ones are the likely sizes, counts and indices.
  std::string in_words(std::string_view input) {
    std::string bytes(input);
    for (int tries = 0; tries < 8 && bytes.size() >= 8; ++tries) {
      const size_t alignment = one_in(4) ? 1 : 4;
      const size_t start = below(bytes.size() - 7) / alignment * alignment;
      int64_t old = 0;
      std::memcpy(&old, &bytes[start], sizeof old);
      const bool is_wide = start % 8 == 0 && old >= -64 && old <= 64;
      if (!is_wide && !one_in(8)) continue;
      const int64_t value = integer();
      std::memcpy(&bytes[start], &value, is_wide || one_in(4) ? 8 : 4);
      break;
    }
    return bytes;
  }

  // The file has, at `size_at`, the size of the text that follows, in `width` bytes.
  std::string in_header(std::string_view bytes, std::string_view donor, size_t size_at, size_t width) {
    const auto header_of = [&](std::string_view file) {
      uint64_t size = 0;
      if (file.size() < size_at + width) return std::string_view();
      std::memcpy(&size, &file[size_at], width);
      return file.substr(size_at + width, size);
    };
    const std::string_view old = header_of(bytes);
    if (old.empty()) return std::string(bytes);
    const std::string header = in_tokens(old, header_of(donor));
    const uint64_t size = header.size();
    return with_replaced(bytes, old, header)
        .replace(size_at, width, reinterpret_cast<const char*>(&size), width);
  }

 private:
  size_t below(size_t count) { return random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

  int64_t integer() {
    if (!one_in(3)) return static_cast<int64_t>(below(one_in(4) ? 40 : 8)) - 2;
    constexpr int kPowers[] = {8, 12, 16, 20, 24, 30, 31, 32, 40, 44, 47, 48, 62, 63};
    const uint64_t near_power = (uint64_t{1} << kPowers[below(std::size(kPowers))]) + below(3) - 1;
    return static_cast<int64_t>(one_in(4) ? -near_power : near_power);
  }

  double real() {
    constexpr double kReals[] = {0, -1, 0.5, 2.5, 1e-30, 1e-320, 1e10, 1e30, -1e30, 1e308, INFINITY, NAN};
    return kReals[below(std::size(kReals))];
  }

  // The place of a token that `wanted` takes, or else of any.
  template <class Wanted>
  size_t find(const Tokens& tokens, const Wanted& wanted) {
    std::vector<size_t> places;
    for (size_t at = 0; at < tokens.size(); ++at) {
      if (wanted(at)) places.push_back(at);
    }
    return places.empty() ? below(tokens.size()) : places[below(places.size())];
  }

  // A size must often change in several places to get past inference.
  std::string with_new_number(std::string_view text, const Tokens& tokens, bool everywhere) {
    const bool wants_float = one_in(4);  // or the elements of a constant would be most of the choice
    const std::string_view old = tokens[find(tokens, [&](size_t at) {
      return is_number(tokens[at]) && (wants_float || tokens[at].find('.') == std::string_view::npos);
    })];
    std::string number = one_in(16) ? "?" : std::to_string(integer());
    if (one_in(old.find('.') != std::string_view::npos ? 2 : 16)) {
      char digits[32];
      number.assign(digits, std::snprintf(digits, sizeof digits, "%g", real()));
    }
    if (!everywhere) return with_replaced(text, old, number);
    std::string result(text);
    for (auto token = tokens.rbegin(); token != tokens.rend(); ++token) {
      if (*token == old) result.replace(token->data() - text.data(), old.size(), number);
    }
    return result;
  }

  // Whether the `reach` tokens before the two places are the same, so that what follows plays the same part.
  static bool follow_the_same(const Tokens& a, size_t in_a, const Tokens& b, size_t in_b, size_t reach) {
    return in_a >= reach && in_b >= reach && std::equal(&a[in_a - reach], &a[in_a], &b[in_b - reach]);
  }

  std::string with_other_name(std::string_view text, const Tokens& tokens, const Tokens& spare) {
    const size_t place =
        find(tokens, [&](size_t at) { return is_name(tokens[at]) && !is_number(tokens[at]); });
    const std::string_view old = tokens[place];
    if (old == "true" || old == "false") return with_replaced(text, old, old == "true" ? "false" : "true");
    const size_t reach = 1 + below(2);
    const size_t other = find(spare, [&](size_t at) {
      return spare[at] != old && is_name(spare[at]) && follow_the_same(tokens, place, spare, at, reach);
    });
    return with_replaced(text, old, old[0] == '%' && one_in(8) ? "none" : spare[other]);
  }

  std::string with_other_item(std::string_view text, const Tokens& tokens, const Tokens& spare) {
    const size_t place = find(tokens, [&](size_t at) {
      const std::string_view before = at == 0 ? "\n" : tokens[at - 1];
      return is_opening(before) || before == "," || before == "\n" || before == "=" || before == ":";
    });
    const std::string_view old = item_at(tokens, place);
    const size_t reach = 1 + below(4);
    const std::string item(item_at(
        spare, find(spare, [&](size_t at) { return follow_the_same(tokens, place, spare, at, reach); })));
    const std::string separator = place == 0 || tokens[place - 1] == "\n" ? "\n" : ",";
    switch (below(4)) {
      case 0:
        return with_replaced(text, old, item);
      case 1:
        return with_replaced(text, old, item + separator + std::string(old));
      case 2:
        return with_replaced(text, old, std::string(old) + separator + std::string(old));
      default: {
        const bool has_comma = old.end() != text.end() && *old.end() == ',';
        return with_replaced(text, {old.data(), old.size() + (has_comma ? 1 : 0)}, "");
      }
    }
  }

  std::minstd_rand random_;
};

}  // namespace

std::string mutated(Syntax syntax, std::string_view input, std::string_view donor, uint32_t seed) {
  Mutator mutator(seed);
  switch (syntax) {
    case Syntax::ProgramText:
      return mutator.in_program(input, donor);
    case Syntax::Protobuf:
      return mutator.in_protobuf(input, donor);
    case Syntax::Words:
      return mutator.in_words(input);
    case Syntax::SafetensorsHeader:
      if (input.starts_with("{\"")) break;  // an index
      return mutator.in_header(input, donor, 0, 8);
    case Syntax::NpyHeader:
      if (input.starts_with("PK")) return mutator.in_words(input);
      return mutator.in_header(input, donor, 8, input.starts_with("\x93NUMPY\x01") ? 2 : 4);
    case Syntax::Tokens:
      break;
  }
  return mutator.in_tokens(input, donor);
}

}  // namespace pirogue::fuzz
