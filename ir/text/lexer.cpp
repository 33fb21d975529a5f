#include "ir/text/lexer.h"

#include <algorithm>
#include <charconv>

namespace pirogue::text {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_line_end(char c) { return c == '\n' || c == '\r'; }
bool is_continuation(char c) { return (c & 0xC0) == 0x80; }
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0;
}

// The bytes of the space that `rest` starts with. Text pasted from a page brings no-break and zero-width
// ones.
size_t space_length(std::string_view rest) {
  if (rest.empty()) return 0;
  if ((rest[0] & 0x80) == 0) return rest[0] == ' ' || (rest[0] >= '\t' && rest[0] <= '\r') ? 1 : 0;
  for (const std::string_view space : {"\u00A0", "\u2009", "\u200B", "\u202F", "\u3000", "\uFEFF"}) {
    if (rest.starts_with(space)) return space.size();
  }
  return 0;
}

// How far `rest` goes on with letters, digits and the characters of `more`.
size_t name_length(std::string_view rest, std::string_view more) {
  size_t length = 0;
  for (; length < rest.size(); ++length) {
    const char c = rest[length];
    if (!is_letter(c) && !is_digit(c) && more.find(c) == std::string_view::npos) break;
    if (space_length(rest.substr(length)) > 0 || rest.substr(length).starts_with("//")) break;
  }
  return length;
}

constexpr std::string_view kInWords = ".-";
constexpr std::string_view kInValueNames = ".@/$-";
constexpr std::string_view kInNumbers = ".+-";

std::string describe(const Token& token) {
  constexpr size_t kLongestQuote = 40;
  if (token.kind == TokenKind::End) return "the end of the text";
  const std::string_view spelling = token.spelling;
  if (static_cast<unsigned char>(spelling[0]) < 0x20) {
    return fmt::format("the byte 0x{:02x}, which is not text", static_cast<int>(spelling[0]));
  }
  if (spelling.size() <= kLongestQuote) return fmt::format("'{}'", spelling);
  size_t cut = kLongestQuote;
  while (cut > 0 && is_continuation(spelling[cut])) --cut;
  return fmt::format("'{}...'", spelling.substr(0, cut));
}

}  // namespace

Lexer::Lexer(std::string_view text, std::string_view source) : text_(text), source_(source) { scan(); }

void Lexer::skip_space() {
  while (true) {
    const std::string_view rest = text_.substr(position_);
    if (rest.starts_with("//")) {
      position_ += std::min(rest.size(), rest.find_first_of("\r\n"));
    } else if (const size_t length = space_length(rest); length > 0) {
      if (is_line_end(rest[0]) && !rest.starts_with("\r\n")) ++line_;
      position_ += length;
    } else {
      return;
    }
  }
}

size_t Lexer::string_length(size_t start) const {
  for (size_t at = start + 1; at < text_.size() && !is_line_end(text_[at]); ++at) {
    if (text_[at] == '"') return at + 1 - start;
    if (text_[at] == '\\' && at + 1 < text_.size() && !is_line_end(text_[at + 1])) ++at;
  }
  fail({.offset = start, .line = line_}, "this string has no closing quote");
}

void Lexer::scan() {
  skip_space();
  const std::string_view rest = text_.substr(position_);
  const auto token = [&](TokenKind kind, size_t length) {
    next_ = {kind, rest.substr(0, length), position_, line_};
    position_ += length;
  };
  if (rest.empty()) return token(TokenKind::End, 0);
  const char first = rest[0];
  const std::string_view tail = rest.substr(1);
  if (first == '"') return token(TokenKind::String, string_length(position_));
  if (rest.starts_with("%\"")) return token(TokenKind::Value, 1 + string_length(position_ + 1));
  if (const size_t length = first == '%' ? name_length(tail, kInValueNames) : 0; length > 0) {
    return token(TokenKind::Value, 1 + length);
  }
  if (const size_t length = first == '@' ? name_length(tail, "") : 0; length > 0) {
    return token(TokenKind::Mesh, 1 + length);
  }
  if (is_letter(first)) return token(TokenKind::Word, name_length(rest, kInWords));
  if (is_digit(first) || kInNumbers.find(first) != std::string_view::npos) {
    return token(TokenKind::Number, name_length(rest, kInNumbers));
  }
  token(TokenKind::Symbol, 1);
}

Token Lexer::take() {
  const Token taken = next_;
  scan();
  return taken;
}

bool Lexer::accept(std::string_view spelling) {
  if (!at(spelling)) return false;
  scan();
  return true;
}

Token Lexer::expect(std::string_view spelling) {
  if (!at(spelling)) fail_expected(fmt::format("'{}'", spelling));
  return take();
}

Token Lexer::expect(TokenKind kind, std::string_view what) {
  if (!at(kind)) fail_expected(what);
  return take();
}

std::string Lexer::take_pattern() {
  if (at(TokenKind::String)) return name_of(take());
  if (at("=") || at("#") || at(TokenKind::End)) fail_expected("a name or a pattern");
  const size_t start = next_.offset;
  position_ = start;
  while (position_ < text_.size() && text_[position_] != '=' && space_length(text_.substr(position_)) == 0) {
    ++position_;
  }
  std::string pattern(text_.substr(start, position_ - start));
  scan();
  return pattern;
}

std::string Lexer::name_of(const Token& token) const {
  std::string_view spelling = token.spelling;
  if (token.kind == TokenKind::Value || token.kind == TokenKind::Mesh) spelling.remove_prefix(1);
  if (!spelling.starts_with('"')) return std::string(spelling);
  std::string name;
  for (size_t at = 1; at + 1 < spelling.size(); ++at) {
    if (spelling[at] != '\\') {
      name += spelling[at];
      continue;
    }
    const char escape = spelling[++at];
    if (const size_t known = std::string_view("\"\\ntr").find(escape); known != std::string_view::npos) {
      name += "\"\\\n\t\r"[known];
      continue;
    }
    const std::string_view digits = spelling.substr(at + 1, 2);
    unsigned byte = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
    if (escape != 'x' || end != digits.data() + 2) {
      fail(token, fmt::format(R"('\{}' is not an escape; write \\ for a backslash)", escape));
    }
    name += static_cast<char>(byte);
    at += 2;
  }
  return name;
}

Location Lexer::line_of(const Token& token) const { return fmt::format("{}:{}", source_, token.line); }

void Lexer::fail(const Token& token, std::string_view cause) const {
  if (source_.empty()) pirogue::fail("in '{}': {}", text_, cause);
  int column = 1;
  for (size_t at = token.offset; at > 0 && !is_line_end(text_[at - 1]); --at) {
    if (!is_continuation(text_[at - 1])) ++column;
  }
  fail_at(fmt::format("{}:{}", line_of(token), column), "{}", cause);
}

void Lexer::fail_expected(std::string_view what) const {
  const auto starts_with = [&](std::string_view quote) { return next_.spelling.starts_with(quote); };
  const bool other_quote = starts_with("'") || starts_with("\u201C") || starts_with("\u2018");
  const std::string_view hint = other_quote        ? "; a string takes straight double quotes"
                                : starts_with("#") ? "; a comment starts with //"
                                                   : "";
  fail(next_, fmt::format("expected {}, but found {}{}", what, describe(next_), hint));
}

bool is_plain_word(std::string_view name) {
  return !name.empty() && is_letter(name[0]) && name_length(name, ".") == name.size();
}

bool is_plain_value_name(std::string_view name) {
  return !name.empty() && name_length(name, kInValueNames) == name.size();
}

}  // namespace pirogue::text
