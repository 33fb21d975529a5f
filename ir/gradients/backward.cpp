#include "ir/gradients/gradients.h"

namespace pirogue {

Term Backward::emit_with_attrs(std::string_view name, const Terms& of, Attrs attrs, Names names) const {
  Op made;
  made.name = name;
  made.operands = ids_of(of);
  made.attrs = std::move(attrs);
  for (const auto& [own, theirs] : names) {
    if (const Attribute* given = op.attrs.find(own)) made.attrs.set(theirs, *given);
    for (const AttrOperand& given : op.attr_operands) {
      if (given.name != own) continue;
      made.attrs.erase(theirs);
      made.attr_operands.push_back({theirs, given.value});
    }
  }
  return {of[0].emitter(), of[0].emitter().add(std::move(made))[0]};
}

}  // namespace pirogue
