#include "frontend/builder/draft.h"
#include "ir/text.h"

namespace pirogue {
namespace {

// An op that brings a named value in.
Expr source(Draft& draft, std::string_view op, const std::string& name, const Type& type, Caller caller) {
  return draft.add(draft.make_op(op, {}, {{"name", name}}, caller), {type})[0].named(name);
}

}  // namespace

DType Expr::dtype(Caller caller) const { return Draft::of(*this, caller).value(*this, caller).type.dtype; }

Shape Expr::shape(Caller caller) const { return Draft::of(*this, caller).value(*this, caller).type.shape; }

Expr Expr::shard(std::string_view dims, Caller caller) const {
  const MeshRef& mesh = Draft::of(*this, caller).mesh;
  if (!mesh) fail_at(location_of(caller), "there is no mesh to shard on: give one to the Builder");
  return shard(*mesh, dims, caller);
}

Expr Expr::shard(const Mesh& mesh, std::string_view dims, Caller caller) const {
  Draft& draft = Draft::of(*this, caller);
  Value& value = draft.value(*this, caller);
  located(location_of(caller), "", [&] {
    Sharding sharding = parse_sharding(dims, std::make_shared<Mesh>(mesh));
    check_sharding(sharding, value.type);
    sharding.mesh = draft.module.add_mesh(mesh);
    value.sharding = std::move(sharding);
  });
  return *this;
}

Expr Expr::named(std::string_view name, Caller caller) const {
  Draft::of(*this, caller).module.rename(id_, name);
  return *this;
}

Builder::Builder() : draft_(std::make_shared<Draft>()) {}

Builder::Builder(const Mesh& mesh) : Builder() { draft_->mesh = draft_->module.add_mesh(mesh); }

Expr Builder::input(const std::string& name, DType dtype, const Shape& shape, Caller caller) {
  return source(*draft_, "data", name, {dtype, shape}, caller);
}

Expr Builder::parameter(const std::string& name, const Tensor& value, Caller caller) {
  if (!draft_->module.weights.emplace(name, value).second) {
    fail_at(location_of(caller), "the parameter '{}' has a value already; to share it, use its Expr again",
            name);
  }
  return source(*draft_, "parameter", name, type_of(value), caller);
}

Expr Builder::parameter(const std::string& name, DType dtype, const Shape& shape, Caller caller) {
  return source(*draft_, "parameter", name, {dtype, shape}, caller);
}

Expr Builder::constant(const Tensor& value, Caller caller) {
  return op("constant", {}, {{"value", value}}, caller);
}

void Builder::output(const std::string& name, const Operand& value) {
  op("fetch", {value.expr}, {{"name", name}}, value.caller);
}

Expr Builder::state(const std::string& name, DType dtype, const Shape& shape, Caller caller) {
  if (!is_static(shape))
    fail_at(location_of(caller), "a state's shape must be known, not {}", shape_string(shape));
  return source(*draft_, "state", name, {dtype, shape}, caller);
}

Expr Builder::state(const std::string& name, const Tensor& first, Caller caller) {
  if (!type_of(first).is_static())
    fail_at(location_of(caller), "a state must be dense, not {}", to_string(type_of(first)));
  if (!draft_->module.weights.emplace(name, first).second)
    fail_at(location_of(caller), "there is a weight '{}' already", name);
  return draft_
      ->add(draft_->make_op("state", {}, {{"name", name}, {"initial", true}}, caller), {type_of(first)})[0]
      .named(name);
}

void Builder::set_state(const std::string& name, const Operand& value) {
  op("set_state", {value.expr}, {{"name", name}}, value.caller);
}

Expr Builder::op(std::string_view name, const std::vector<Expr>& operands, const std::vector<Attr>& attrs,
                 Caller caller) {
  return draft_->emit(name, operands, attrs, caller);
}

std::vector<Expr> Builder::op_results(std::string_view name, const std::vector<Expr>& operands,
                                      const std::vector<Attr>& attrs, Caller caller) {
  return draft_->add(draft_->make_op(name, operands, attrs, caller));
}

std::vector<Expr> Builder::if_else(const Operand& condition, const Branch& then, const Branch& otherwise) {
  Op op = draft_->make_op("if", {condition.expr}, {}, condition.caller);
  for (const Branch* branch : {&then, &otherwise}) {
    const auto body = [&](const std::vector<Expr>&) { return (*branch)(); };
    op.regions.push_back(draft_->make_region({}, body, condition.caller));
  }
  return draft_->add(std::move(op));
}

std::vector<Expr> Builder::while_loop(const Operand& condition, const std::vector<Expr>& carried,
                                      const Body& body) {
  const Caller caller = condition.caller;
  std::vector<Expr> operands = {condition.expr};
  std::vector<Type> types;
  for (const Expr& value : carried) {
    operands.push_back(value);
    types.push_back(Draft::of(value, caller).value(value, caller).type);
  }
  Op op = draft_->make_op("while", operands, {}, caller);
  op.regions.push_back(draft_->make_region(types, body, caller));
  return draft_->add(std::move(op));
}

void Builder::set_scope(std::string scope) { draft_->scope = std::move(scope); }

Program Builder::build() const {
  verify(draft_->module);
  return Program(draft_->module);
}

}  // namespace pirogue
