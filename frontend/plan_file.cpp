#include "frontend/plan_file.h"

#include <utility>

#include "frontend/files/content.h"
#include "ir/emitter.h"
#include "ir/schedule.h"
#include "ir/support/limits.h"
#include "ir/text/encoding.h"
#include "ir/text/syntax.h"

namespace pirogue {

namespace {

// The attributes are those of the op.
Schedule read_schedule(text::Lexer& lexer) {
  const text::Token start = lexer.expect("schedule");
  Attrs attrs;
  lexer.list("{", "}", [&] {
    const text::Token token = lexer.expect(text::TokenKind::Word, "an attribute's name");
    const std::string name = lexer.name_of(token);
    if (attrs.has(name)) lexer.fail(token, fmt::format("the attribute '{}' is given twice", name));
    lexer.expect("=");
    attrs.set(name, text::read_attribute(lexer, {}));
  });
  Module holder;
  Emitter(holder, holder.body, lexer.line_of(start)).emit("schedule", {}, attrs);
  return schedule_of(holder);
}

}  // namespace

std::vector<Annotation> read_plan(std::string_view text, const std::string& source, Module& module,
                                  Schedule* schedule) {
  require_text(text, source, "a plan");
  require_parsable_size(text, source);
  const std::string utf8 = as_utf8(text);
  text::Lexer lexer(utf8, source);
  text::read_version(lexer);
  text::Meshes declared;
  bool has_schedule = false;
  std::vector<Annotation> annotations;
  for (; !lexer.at(text::TokenKind::End); lexer.accept(",")) {
    const text::Token start = lexer.peek();
    text::Lexer ahead = lexer;
    if (ahead.accept("mesh") && ahead.at(text::TokenKind::Mesh)) {
      text::read_mesh(lexer, declared);
      lexer.blame(start, [&] { module.add_mesh(*declared.back()); });
      continue;
    }
    if (ahead = lexer;
        ahead.accept("schedule") && !ahead.at("for") && (!ahead.accept("=") || ahead.at("{"))) {
      if (std::exchange(has_schedule, true)) lexer.fail(start, "a plan may have one schedule");
      const Schedule given = read_schedule(lexer);
      if (schedule != nullptr) *schedule = given;
      continue;
    }
    std::string pattern = lexer.take_pattern();
    if (pattern == "program" && lexer.at("{")) lexer.fail(start, "it is not a plan, but a program");
    std::string reader = lexer.accept("for") ? lexer.take_pattern() : "";
    lexer.expect("=");
    if (module.meshes.empty()) lexer.fail(start, "a line such as `mesh @m = [tp = 2]` must come first");
    annotations.push_back({std::move(pattern), text::read_sharding(lexer, module.meshes),
                           lexer.line_of(start), std::move(reader)});
  }
  if (declared.empty() && annotations.empty() && !has_schedule) fail_at(source, "the plan is empty");
  return annotations;
}

}  // namespace pirogue
