#include "ir/op_def.h"
#include "ir/text.h"
#include "ir/text/lexer.h"

namespace pirogue {
namespace {

std::string quoted(const std::string& name) { return to_string(Attribute(name)); }
std::string word(const std::string& name) { return text::is_plain_word(name) ? name : quoted(name); }

std::string joined(const Strings& items) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) text += (i > 0 ? ", " : "") + items[i];
  return text;
}

std::string mesh_line(const Mesh& mesh) {
  Strings axes;
  for (const Mesh::Axis& axis : mesh.axes()) axes.push_back(fmt::format("{} = {}", axis.name, axis.size));
  const Ints ranks(mesh.ranks().begin(), mesh.ranks().end());
  const bool are_in_a_row = std::ranges::is_sorted(ranks) && ranks.back() - ranks[0] == mesh.size() - 1;
  constexpr int kMostListed = 8;
  std::string members = " ranks " + list_string(ranks);
  if (are_in_a_row && mesh.size() > kMostListed) members = fmt::format(" ranks from {}", ranks[0]);
  if (are_in_a_row && ranks[0] == 0) members.clear();
  return fmt::format("mesh @{} = [{}]{}\n", mesh.name(), joined(axes), members);
}

// Defaults are written, so that a reader need not know them, but for the rare options of an input.
bool goes_without_saying(const Op& op, const Attrs::Entry& entry) {
  if (op.name != "data" || op.def == nullptr) return false;
  const AttrDef* attr = op.def->find_attr(entry.first);
  return attr != nullptr && attr->fallback == entry.second;
}

std::string_view region_keyword(const Op& op, size_t index) {
  if (op.name == "if") return index == 0 ? "then" : "else";
  return op.name == "while" ? "do" : "region";
}

class Printer {
 public:
  explicit Printer(const Module& module) : module_(module) {}

  std::string print() && {
    for (const MeshRef& mesh : module_.meshes) text_ += mesh_line(*mesh);
    if (!module_.meshes.empty()) text_ += '\n';
    text_ += module_.rank ? fmt::format("program rank {} ", *module_.rank) : "program ";
    print_ops(module_.body, "");
    text_ += '\n';
    return std::move(text_);
  }

 private:
  std::string name(ValueId id) const {
    if (id == kNoValue) return "none";
    const std::string& name = module_.value(id).name;
    return "%" + (text::is_plain_value_name(name) ? name : quoted(name));
  }

  std::string names(const Values& values) const {
    Strings items;
    for (const ValueId id : values) items.push_back(name(id));
    return joined(items);
  }

  std::string description(ValueId id) const {
    const Value& value = module_.value(id);
    std::string text = to_string(value.type);
    if (value.sharding) text += " " + to_string(*value.sharding);
    if (value.sharding && module_.rank) text += " global_shape " + shape_string(value.global_shape);
    return text;
  }

  void print_attributes(const Op& op) {
    Strings items;
    for (const Attrs::Entry& entry : op.attrs) {
      if (!goes_without_saying(op, entry))
        items.push_back(word(entry.first) + " = " + to_string(entry.second));
    }
    for (const AttrOperand& operand : op.attr_operands) {
      items.push_back(word(operand.name) + " = " + name(operand.value));
    }
    if (!items.empty()) text_ += " {" + joined(items) + "}";
  }

  void print_op(const Op& op, const std::string& indent) {
    text_ += indent;
    if (!op.results.empty()) text_ += names(op.results) + " = ";
    text_ += word(op.name) + "(" + names(op.operands) + ")";
    print_attributes(op);
    for (size_t i = 0; i < op.results.size(); ++i)
      text_ += (i == 0 ? " : " : ", ") + description(op.results[i]);
    for (size_t i = 0; i < op.regions.size(); ++i) {
      text_ += fmt::format(" {} ", region_keyword(op, i));
      Strings arguments;
      for (const ValueId id : op.regions[i].arguments)
        arguments.push_back(name(id) + " : " + description(id));
      if (!arguments.empty()) text_ += "(" + joined(arguments) + ") ";
      print_ops(op.regions[i], indent);
    }
    text_ += '\n';
  }

  void print_ops(const Block& block, const std::string& indent) {
    text_ += "{\n";
    for (const Op& op : block.ops) print_op(op, indent + "  ");
    text_ += indent + "}";
  }

  const Module& module_;
  std::string text_;
};

}  // namespace

std::string print_module(const Module& module) { return Printer(module).print(); }

}  // namespace pirogue
