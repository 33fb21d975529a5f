// Prints docs/ops.md from the op declarations.

#include <fmt/core.h>

#include <cstdio>

#include "kernels/kernel.h"

namespace pirogue {
namespace {

constexpr std::string_view kIntroduction = R"(# Ops

Made from the declarations in `ir/ops/` by `./dev build op-docs`. Do not edit it by hand.

Names, operand order and attributes are those of Paddle's PIR. An operand marked `?` may be left out, and one
marked `*` stands for one or more. An attribute with no default is required. Any attribute that is a number or
a list of numbers may be given by a value, as in `{shape = %s}`, though some ops need theirs constant.

An example lists operand types and attributes. `$a` stands for any size, and `in 0..9` bounds an operand's
values. The tests run every example under random shardings.

With `--device cuda` an op runs on the GPU, unless its entry says that it runs on the host.

An op that indexes a dim may have `part_offset` and `global_size`. They tell a rank which part of that dim it
holds. Like the other attributes that speak of a rank, they are set by `partition`; leave them at their defaults.

`./dev oracle ops` compares the ops with the CPU kernels of Paddle 3.2 on generated cases. Where Paddle's CPU kernel
contradicts its own documentation, Pirogue follows the documentation; a comment in `tests/oracle/op_cases/` marks each
such place. [adding-an-op.md](adding-an-op.md) tells how to add one.
)";

// In the order of AttrKind.
constexpr std::string_view kKindNames[] = {"bool",    "integer",      "number",   "scalar",
                                           "string",  "element type", "integers", "numbers",
                                           "strings", "tensor",       "sharding", "numbers"};

std::string joined(const Strings& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

std::string_view sharding_note(const OpDef& op) {
  if (op.is_structural() || op.has(kCommunication)) return "";
  if (op.rule != nullptr) return "Has a sharding rule.";
  return op.expand != nullptr || op.draw != nullptr ? "Runs as other ops, and is split as they are."
                                                    : "Runs on whole tensors.";
}

std::string_view device_note(const OpDef& op) {
  if (reference_kernels().find_host(op.name) == nullptr) return "";
  // The host's kernels of these two serve selected rows, and refuse rows with no sequence offsets.
  if (op.name == "add_n") return "With `--device cuda` it runs on the host if an operand is selected rows.";
  if (op.name == "sequence_pool") return "";
  if (op.has(kRunsOnHost)) return "With `--device cuda` it runs on the host.";
  return "With `--device cuda` it runs on the host, since its sizes depend on data.";
}

void print_op(const OpDef& op) {
  fmt::print("\n## {}\n\n`{}({})`\n\n{}\n", op.name, op.name, joined(op.operands), op.summary);
  if (!op.attrs.empty()) fmt::print("\n| attribute | kind | default |\n|---|---|---|\n");
  for (const AttrDef& attr : op.attrs) {
    fmt::print("| `{}` | {} | {} |\n", attr.name, kKindNames[static_cast<size_t>(attr.kind)],
               attr.fallback ? "`" + to_string(coerce(attr, *attr.fallback)) + "`" : "");
  }
  if (!op.attr_operands.empty())
    fmt::print("\nFurther operands give, in order: {}.\n", joined(op.attr_operands));
  if (!sharding_note(op).empty()) fmt::print("\n{}\n", sharding_note(op));
  if (!device_note(op).empty()) fmt::print("\n{}\n", device_note(op));
  if (op.examples.empty()) return;
  fmt::print("\n```\n");
  for (const std::string& example : op.examples) fmt::print("{}\n", example);
  fmt::print("```\n");
}

void print_reference() {
  Strings links;
  for (const OpDef& op : all_ops()) {
    if (!op.has(kInternal)) links.push_back(fmt::format("[{}](#{})", op.name, op.name));
  }
  fmt::print("{}\n", kIntroduction);
  // One to a line, so that adding an op changes little.
  for (const std::string& link : links) fmt::print("{}\n", link);
  for (const OpDef& op : all_ops()) {
    if (!op.has(kInternal)) print_op(op);
  }
}

}  // namespace
}  // namespace pirogue

int main() {
  pirogue::print_reference();
  return std::fflush(stdout) == 0 ? 0 : 1;
}
