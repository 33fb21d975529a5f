#include "frontend/builder/draft.h"

#include "ir/support/alignment.h"
#include "ir/support/api_call.h"

namespace pirogue {

Location location_of(Caller caller) { return fmt::format("{}:{}", caller.file, caller.line); }

Draft& Draft::of(const Expr& expr, Caller caller) {
  if (!expr.draft_) fail_at(location_of(caller), "this Expr holds no value");
  return *expr.draft_;
}

ValueId Draft::id_of(const Expr& expr, Caller caller) const {
  if (expr.draft_ && expr.draft_.get() != this)
    fail_at(location_of(caller), "an operand is from another Builder");
  return expr.id_;
}

Expr Draft::expr_of(ValueId id) {
  Expr expr;
  expr.draft_ = shared_from_this();
  expr.id_ = id;
  return expr;
}

Op Draft::make_op(std::string_view name, const std::vector<Expr>& operands, const std::vector<Attr>& attrs,
                  Caller caller) const {
  Op op;
  op.name = name;
  op.location = location_of(caller);
  for (const Expr& operand : operands) op.operands.push_back(id_of(operand, caller));
  for (const Attr& attr : attrs) {
    const auto set = [&]<class T>(const T& value) {
      if constexpr (std::is_same_v<T, Expr>) {
        if (value.draft_) op.attr_operands.push_back({attr.name, id_of(value, caller)});
      } else if constexpr (std::is_same_v<T, Tensor>) {
        op.attrs.set(attr.name, aligned(value));
      } else {
        op.attrs.set(attr.name, value);
      }
    };
    std::visit(set, attr.value);
  }
  return op;
}

std::vector<Expr> Draft::add(Op op, const std::vector<Type>& declared) {
  const std::string name = scope + "." + op.name;
  std::vector<Expr> results;
  for (const ValueId id : api_call([&] { return emitter_->add(std::move(op), declared); })) {
    if (!scope.empty()) module.rename(id, name);
    results.push_back(expr_of(id));
  }
  return results;
}

Expr Draft::emit(std::string_view name, const std::vector<Expr>& operands, const std::vector<Attr>& attrs,
                 Caller caller) {
  const std::vector<Expr> results = add(make_op(name, operands, attrs, caller));
  return results.empty() ? Expr() : results[0];
}

Block Draft::make_region(const std::vector<Type>& arguments, const Builder::Body& body, Caller caller) {
  Block region;
  std::vector<Expr> carried;
  for (const Type& type : arguments) {
    region.arguments.push_back(module.add_value(type));
    carried.push_back(expr_of(region.arguments.back()));
  }
  Emitter inner(*emitter_, region);
  // Ops go to the outer block again however `body` ends.
  struct Return {
    Emitter*& current;
    Emitter* outer;
    ~Return() { current = outer; }
  } const on_exit{emitter_, std::exchange(emitter_, &inner)};
  emit("yield", body(carried), {}, caller);
  return region;
}

}  // namespace pirogue
