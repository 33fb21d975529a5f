#include "frontend/annotations.h"

#include <fnmatch.h>

#include "ir/suggest.h"
#include "ir/text/encoding.h"
#include "ir/text/syntax.h"

namespace pirogue {
namespace {

struct NamedValue {
  std::string name;
  ValueId id;
};

// A value is listed once for each name that it answers to.
std::vector<NamedValue> named_values(const Module& module) {
  std::vector<NamedValue> named;
  walk(module.body, [&](const Op& op) {
    if (op.name == "data" || op.name == "parameter" || op.name == "state") {
      const std::string& name = op.attrs.string("name");
      if (name != module.value(op.results[0]).name) named.push_back({name, op.results[0]});
    }
    for (const ValueId id : op.results) named.push_back({module.value(id).name, id});
    for (const Block& region : op.regions) {
      for (const ValueId id : region.arguments) named.push_back({module.value(id).name, id});
    }
  });
  return named;
}

bool matches(const std::string& pattern, const std::string& name) {
  const char* glob = pattern.c_str() + (pattern.starts_with('%') ? 1 : 0);
  return pattern == name || ::fnmatch(glob, name.c_str(), 0) == 0;
}

[[noreturn]] void fail_to_match(const Annotation& annotation, const std::vector<NamedValue>& named) {
  Strings names;
  for (const NamedValue& value : named) names.push_back(value.name);
  const std::string nearest = suggest(annotation.pattern, names);
  fail_at(annotation.location, "no input, parameter or value matches '{}'{}", annotation.pattern,
          nearest.empty() ? "; the names are " + list_names(names) : nearest);
}

}  // namespace

void annotate(Module& module, const std::vector<Annotation>& annotations) {
  if (module.rank && !annotations.empty()) fail_at(module.source, "a rank's own program cannot be annotated");
  const std::vector<NamedValue> named = named_values(module);
  std::map<ValueId, const Annotation*> winners;
  for (const Annotation& annotation : annotations) {
    bool matched = false;
    for (const NamedValue& value : named) {
      if (!matches(annotation.pattern, value.name)) continue;
      winners[value.id] = &annotation;
      matched = true;
    }
    if (!matched) fail_to_match(annotation, named);
  }
  for (const auto& winner : winners) {
    const Value& value = module.value(winner.first);
    const Annotation& annotation = *winner.second;
    located(annotation.location, fmt::format("'{}' matches %{}", annotation.pattern, value.name),
            [&] { check_sharding(annotation.sharding, value.type); });
  }
  for (const Annotation& annotation : annotations) module.add_mesh(*annotation.sharding.mesh);
  for (const auto& [id, annotation] : winners) {
    Value& value = module.value(id);
    value.sharding = annotation->sharding;
    value.sharding->mesh = module.find_mesh(value.sharding->mesh->name());
    value.derived = false;
  }
}

std::vector<Annotation> read_plan(std::string_view text, const std::string& source, Module& module) {
  const std::string utf8 = as_utf8(text);
  text::Lexer lexer(utf8, source);
  text::Meshes declared;
  std::vector<Annotation> annotations;
  while (!lexer.at(text::TokenKind::End)) {
    const text::Token start = lexer.peek();
    text::Lexer ahead = lexer;
    if (ahead.accept("mesh") && ahead.at(text::TokenKind::Mesh)) {
      text::read_mesh(lexer, declared);
      lexer.blame(start, [&] { module.add_mesh(*declared.back()); });
      continue;
    }
    std::string pattern = lexer.take_pattern();
    lexer.expect("=");
    if (module.meshes.empty()) lexer.fail(start, "a line such as `mesh @m = [tp = 2]` must come first");
    annotations.push_back(
        {std::move(pattern), text::read_sharding(lexer, module.meshes), lexer.line_of(start)});
  }
  if (declared.empty() && annotations.empty()) fail_at(source, "the plan is empty");
  return annotations;
}

}  // namespace pirogue
