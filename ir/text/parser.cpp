#include "ir/emitter.h"
#include "ir/op_def.h"
#include "ir/support/limits.h"
#include "ir/support/suggest.h"
#include "ir/text.h"
#include "ir/text/encoding.h"
#include "ir/text/syntax.h"

namespace pirogue::text {
namespace {

// What is written after the colon about one result or region argument.
struct Description {
  Token start;
  std::optional<Type> type;
  Token sharding_start;
  std::optional<Sharding> sharding;
  std::optional<Shape> global_shape;
};

class Parser {
 public:
  Parser(std::string_view text, const std::string& source) : lexer_(text, source) { module_.source = source; }

  Module read_module() && {
    read_version(lexer_);
    while (lexer_.at("mesh")) read_mesh(lexer_, module_.meshes);
    if (!lexer_.accept("program")) lexer_.fail_expected("'mesh' or 'program'");
    if (lexer_.accept("rank")) read_rank();
    Emitter emitter(module_, module_.body);
    read_ops(emitter);
    lexer_.expect(TokenKind::End, "nothing after the program");
    verify(module_);
    return std::move(module_);
  }

 private:
  void read_rank() {
    const Token token = lexer_.peek();
    const int64_t rank = read_integer(lexer_);
    if (rank < 0 || rank >= module_.rank_count()) {
      lexer_.fail(token,
                  fmt::format("the meshes have ranks 0 to {}, not {}", module_.rank_count() - 1, rank));
    }
    module_.rank = static_cast<int>(rank);
  }

  void read_ops(Emitter& emitter) {
    lexer_.expect("{");
    while (!lexer_.accept("}")) read_op(emitter);
  }

  void read_op(Emitter& emitter) {
    Op op;
    const Token start = lexer_.peek();
    op.location = lexer_.line_of(start);
    const std::vector<Token> names = read_result_names();
    op.name = read_op_name(names.empty() ? "an op or '}'" : "an op's name");
    lexer_.list("(", ")", [&] { op.operands.push_back(lexer_.accept("none") ? kNoValue : read_use()); });
    if (lexer_.at("{")) lexer_.list("{", "}", [&] { read_named_attribute(op); });
    const std::vector<Description> descriptions = read_descriptions();
    read_regions(op, emitter);

    const std::string op_name = op.name;
    const std::vector<Type> types = declared_types(op, descriptions, emitter);
    const Values results = emitter.add(std::move(op), types);
    lexer_.blame(start, [&] { require_value_count(module_.values.size()); });
    const auto require_results = [&](size_t count, const Token& token) {
      lexer_.fail(token, fmt::format("{}: it has {} results, not {}", op_name, results.size(), count));
    };
    if (names.size() > results.size()) require_results(names.size(), names.back());
    if (descriptions.size() > results.size()) require_results(descriptions.size(), descriptions.back().start);
    for (size_t i = 0; i < names.size(); ++i) bind(names[i], results[i]);
    for (size_t i = 0; i < descriptions.size(); ++i) annotate(results[i], descriptions[i]);
  }

  std::vector<Token> read_result_names() {
    std::vector<Token> names;
    while (lexer_.at(TokenKind::Value)) {
      names.push_back(lexer_.take());
      if (!lexer_.accept(",")) break;
    }
    if (!names.empty()) lexer_.expect("=");
    return names;
  }

  std::string read_op_name(std::string_view what) {
    const Token token = lexer_.at(TokenKind::String) ? lexer_.take() : lexer_.expect(TokenKind::Word, what);
    std::string name = lexer_.name_of(token);
    const bool in_place = name.ends_with('_');
    if (lexer_.at("(") && !name.starts_with("legacy.") &&
        find_op(name.substr(0, name.size() - (in_place ? 1 : 0))) == nullptr) {
      Strings known;
      for (const OpDef& def : all_ops()) known.push_back(def.name);
      lexer_.fail(token, fmt::format("unknown op '{}'{}", name, suggest(name, known)));
    }
    return name;
  }

  ValueId read_use() {
    const Token token = lexer_.expect(TokenKind::Value, "a value such as %x");
    const auto found = in_scope_.find(lexer_.name_of(token));
    if (found != in_scope_.end()) return found->second;
    lexer_.fail(token, fmt::format("{} is not defined here{}", token.spelling,
                                   suggest(lexer_.name_of(token), bound_names_)));
  }

  void read_named_attribute(Op& op) {
    const Token token =
        lexer_.at(TokenKind::String) ? lexer_.take() : lexer_.expect(TokenKind::Word, "an attribute's name");
    const std::string name = lexer_.name_of(token);
    const auto gives_it = [&](const AttrOperand& operand) { return operand.name == name; };
    if (op.attrs.has(name) || std::any_of(op.attr_operands.begin(), op.attr_operands.end(), gives_it)) {
      lexer_.fail(token, fmt::format("the attribute '{}' is given twice", name));
    }
    const size_t count = std::distance(op.attrs.begin(), op.attrs.end()) + op.attr_operands.size();
    lexer_.blame(token, [&] { require_attribute_count(count + 1); });
    lexer_.expect("=");
    if (lexer_.at(TokenKind::Value)) {
      op.attr_operands.push_back({name, read_use()});
    } else {
      op.attrs.set(name, read_attribute(lexer_, module_.meshes));
    }
  }

  Description read_description() {
    Description description{.start = lexer_.peek()};
    if (!lexer_.at(TokenKind::Mesh)) description.type = read_type(lexer_);
    description.sharding_start = lexer_.peek();
    if (!lexer_.at(TokenKind::Mesh)) return description;
    description.sharding = read_sharding(lexer_, module_.meshes);
    if (module_.rank && lexer_.accept("global_shape")) description.global_shape = read_shape(lexer_);
    return description;
  }

  // After a comma: tells one more type from the next op.
  bool at_description() const {
    if (!lexer_.at(TokenKind::Word)) return lexer_.at(TokenKind::Mesh);
    Lexer ahead = lexer_;
    ahead.take();
    return ahead.at("[") || ahead.at("<");
  }

  std::vector<Description> read_descriptions() {
    std::vector<Description> descriptions;
    if (!lexer_.accept(":") && !lexer_.at(TokenKind::Mesh)) return descriptions;
    do {
      descriptions.push_back(read_description());
    } while (lexer_.accept(",") && at_description());
    return descriptions;
  }

  // The types up to the last one that is written, with those left out before it inferred.
  static std::vector<Type> declared_types(const Op& op, const std::vector<Description>& descriptions,
                                          const Emitter& emitter) {
    std::vector<Type> types;
    std::vector<Type> inferred;
    for (size_t i = 0; i < descriptions.size(); ++i) {
      if (!descriptions[i].type) continue;
      if (types.size() < i) {
        if (inferred.empty()) {
          Op copy = op;
          inferred = emitter.check(copy);
        }
        if (inferred.size() < i) fail_at(op.location, "{}: its result types must be written out", op.name);
        types.insert(types.end(), inferred.begin() + types.size(), inferred.begin() + i);
      }
      types.push_back(*descriptions[i].type);
    }
    return types;
  }

  void read_regions(Op& op, const Emitter& emitter) {
    if (op.name == "if") {
      read_region("then", op, emitter);
      read_region("else", op, emitter);
    } else if (op.name == "while") {
      read_region("do", op, emitter);
    } else {
      while (lexer_.at("region")) read_region("region", op, emitter);
    }
  }

  void read_region(std::string_view keyword, Op& op, const Emitter& outer) {
    const Token start = lexer_.expect(keyword);
    if (++depth_ > kMaxNesting)
      lexer_.fail(start, fmt::format("regions may nest {} deep at most", kMaxNesting));
    const size_t outer_names = bound_names_.size();
    Block region;
    if (lexer_.at("(")) lexer_.list("(", ")", [&] { region.arguments.push_back(read_argument()); });
    Emitter emitter(outer, region);
    read_ops(emitter);
    for (; bound_names_.size() > outer_names; bound_names_.pop_back()) in_scope_.erase(bound_names_.back());
    op.regions.push_back(std::move(region));
    --depth_;
  }

  ValueId read_argument() {
    const Token name = lexer_.expect(TokenKind::Value, "an argument such as %i");
    lexer_.expect(":");
    const Description description = read_description();
    if (!description.type) lexer_.fail(description.start, "an argument's type must be written out");
    const ValueId id = module_.add_value(*description.type);
    bind(name, id);
    annotate(id, description);
    return id;
  }

  void bind(const Token& token, ValueId id) {
    const std::string name = lexer_.name_of(token);
    if (name.empty()) lexer_.fail(token, "a value's name cannot be empty");
    if (!in_scope_.emplace(name, id).second)
      lexer_.fail(token, fmt::format("{} is defined twice", token.spelling));
    bound_names_.push_back(name);
    is_bound_.resize(module_.values.size());
    // A result that the text does not name has been given a number, which the text may now want.
    const ValueId holder = module_.find_value(name);
    if (holder != kNoValue && !is_bound_[holder]) module_.rename(holder, "unused");
    module_.rename(id, name);
    is_bound_[id] = true;
  }

  void annotate(ValueId id, const Description& description) {
    if (!description.sharding) return;
    Value& value = module_.value(id);
    lexer_.blame(description.sharding_start, [&] {
      check_sharding(*description.sharding, value.type);
      if (module_.rank && !description.global_shape) {
        fail("in a rank's program, `global_shape [...]` must follow a sharding");
      }
    });
    value.sharding = description.sharding;
    value.global_shape = description.global_shape.value_or(Shape{});
  }

  Lexer lexer_;
  Module module_;
  std::unordered_map<std::string, ValueId> in_scope_;
  Strings bound_names_;  // the keys of `in_scope_`, oldest first
  std::vector<bool> is_bound_;
  int depth_ = 0;
};

}  // namespace
}  // namespace pirogue::text

namespace pirogue {

Module parse_module(std::string_view text, const std::string& source) {
  const std::string name = source.empty() ? "<text>" : source;
  require_parsable_size(text, name);
  const std::string utf8 = as_utf8(text);
  return text::Parser(utf8, name).read_module();
}

}  // namespace pirogue
