#pragma once

#include "ir/emitter.h"
#include "pirogue/builder.h"

namespace pirogue {

Location location_of(Caller caller);

// What a Builder and its Exprs share: the module, and the block that ops go to.
class Draft : public std::enable_shared_from_this<Draft> {
 public:
  // The draft that `expr` belongs to. Fails on one that is left out.
  static Draft& of(const Expr& expr, Caller caller);

  Value& value(const Expr& expr, Caller caller) { return module.value(id_of(expr, caller)); }
  ValueId id_of(const Expr& expr, Caller caller) const;
  Expr expr_of(ValueId id);

  Op make_op(std::string_view name, const std::vector<Expr>& operands, const std::vector<Attr>& attrs,
             Caller caller) const;
  std::vector<Expr> add(Op op, const std::vector<Type>& declared = {});
  // Makes an op and gives its first result, if it has any.
  Expr emit(std::string_view name, const std::vector<Expr>& operands, const std::vector<Attr>& attrs,
            Caller caller);
  // Calls `body` with a new region as the place for ops, and yields what it returns.
  Block make_region(const std::vector<Type>& arguments, const Builder::Body& body, Caller caller);

  Module module;
  MeshRef mesh;  // for shardings that name none
  std::string scope;

 private:
  Emitter top_{module, module.body};
  Emitter* emitter_ = &top_;
};

}  // namespace pirogue
