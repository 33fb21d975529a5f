#include "python/src/binding.h"

namespace pirogue::python {
namespace {

// A file and a line of Python.
using Place = std::pair<std::string, int>;
using OptionalExprs = std::vector<std::optional<Expr>>;

Caller caller_at(const Place& place) { return {place.first.c_str(), place.second}; }

std::vector<Expr> add_op(Builder& builder, std::string_view name, const OptionalExprs& given,
                         const std::map<std::string, Attr::Variant>& values, const Place& place) {
  std::vector<Expr> operands;
  for (const std::optional<Expr>& operand : given) operands.push_back(operand.value_or(Expr()));
  std::vector<Attr> attrs;
  attrs.reserve(values.size());
  for (const auto& [key, value] : values) attrs.emplace_back(key, value);
  return builder.op_results(name, operands, attrs, caller_at(place));
}

}  // namespace

void bind_builder(nb::module_& module) {
  nb::class_<Expr>(module, "Expr")
      .def(
          "shard",
          [](const Expr& x, const std::optional<Mesh>& mesh, std::string_view dims, const Place& place) {
            return mesh ? x.shard(*mesh, dims, caller_at(place)) : x.shard(dims, caller_at(place));
          },
          nb::arg().none(), nb::arg(), nb::arg())
      .def("named", [](const Expr& x, std::string_view name) { return x.named(name); })
      .def_prop_ro("dtype", [](const Expr& x) { return x.dtype(); })
      .def_prop_ro("shape", [](const Expr& x) { return x.shape(); });

  nb::class_<Builder>(module, "Builder")
      .def(nb::init<>())
      .def(nb::init<const Mesh&>())
      .def("input", [](Builder& builder, const std::string& name, DType dtype, const Shape& shape,
                       const Place& place) { return builder.input(name, dtype, shape, caller_at(place)); })
      .def("parameter", [](Builder& builder, const std::string& name, const Tensor& value,
                           const Place& place) { return builder.parameter(name, value, caller_at(place)); })
      .def("later_parameter",
           [](Builder& builder, const std::string& name, DType dtype, const Shape& shape,
              const Place& place) { return builder.parameter(name, dtype, shape, caller_at(place)); })
      .def("state", [](Builder& builder, const std::string& name, const Tensor& first,
                       const Place& place) { return builder.state(name, first, caller_at(place)); })
      .def("zero_state",
           [](Builder& builder, const std::string& name, DType dtype, const Shape& shape,
              const Place& place) { return builder.state(name, dtype, shape, caller_at(place)); })
      .def("op", add_op)
      .def("if_else",
           [](Builder& builder, const Expr& condition, const Builder::Branch& then,
              const Builder::Branch& otherwise, const Place& place) {
             return builder.if_else({condition, caller_at(place)}, then, otherwise);
           })
      .def("while_loop",
           [](Builder& builder, const Expr& condition, const std::vector<Expr>& carried,
              const Builder::Body& body, const Place& place) {
             return builder.while_loop({condition, caller_at(place)}, carried, body);
           })
      .def("set_scope", &Builder::set_scope)
      .def("build", &Builder::build);
}

}  // namespace pirogue::python
