#pragma once

#include <string>
#include <string_view>

#include "ir/support/error.h"

namespace pirogue::text {

enum class TokenKind : uint8_t {
  End,
  Word,    // matmul, legacy.conv2d, dp, _
  Value,   // %h, %"any name"
  Mesh,    // @m
  Number,  // checked when it is converted
  String,
  Symbol,  // any other character
};

struct Token {
  TokenKind kind = TokenKind::End;
  std::string_view spelling;  // as written
  size_t offset = 0;
  int line = 1;
};

// The tokens of a text, one at a time. A copy reads on without moving the original.
class Lexer {
 public:
  // Both texts must outlive it. With no `source`, errors quote the text in place of a location.
  Lexer(std::string_view text, std::string_view source);

  const Token& peek() const { return next_; }
  Token take();
  bool at(TokenKind kind) const { return next_.kind == kind; }
  // Whether the next token is this word or symbol.
  bool at(std::string_view spelling) const { return next_.spelling == spelling; }
  bool accept(std::string_view spelling);
  Token expect(std::string_view spelling);
  // `what` describes the token for the error.
  Token expect(TokenKind kind, std::string_view what);
  // A string, or else all up to the next space or `=`.
  std::string take_pattern();

  // Reads `open`, items that commas separate and may end, and `close`.
  template <class ReadItem>
  void list(std::string_view open, std::string_view close, ReadItem&& read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",") && !at(close)) fail_expected(fmt::format("',' or '{}'", close));
    }
  }

  // What a word, string, value or mesh token names, without its sigil, quotes and escapes.
  std::string name_of(const Token& token) const;
  // "file:line".
  Location line_of(const Token& token) const;
  // Fails at "file:line:column".
  [[noreturn]] void fail(const Token& token, std::string_view cause) const;
  [[noreturn]] void fail_expected(std::string_view what) const;

  // Runs `body`, and places an error that has no location at `token`.
  template <class Body>
  decltype(auto) blame(const Token& token, Body&& body) const {
    try {
      return body();
    } catch (const Error& error) {
      if (!error.location().empty()) throw;
      fail(token, error.what());
    }
  }

 private:
  void skip_space();
  void scan();
  size_t string_length(size_t start) const;

  std::string_view text_;
  std::string_view source_;
  size_t position_ = 0;  // just past `next_`
  int line_ = 1;
  Token next_;
};

// Whether a name reads back without quotes: as a word, or after a `%`.
bool is_plain_word(std::string_view name);
bool is_plain_value_name(std::string_view name);

}  // namespace pirogue::text
