// The ops that have a function or an operator of their own.

#include <limits>

#include "frontend/builder/draft.h"
#include "ir/host_tensor.h"

namespace pirogue {
namespace {

// `x` is the first operand, and `others` follow it.
Expr emit(std::string_view name, const Operand& x, std::vector<Expr> others = {},
          const std::vector<Attr>& attrs = {}) {
  others.insert(others.begin(), x.expr);
  return Draft::of(x.expr, x.caller).emit(name, others, attrs, x.caller);
}

Expr emit_on_list(std::string_view name, const std::vector<Expr>& xs, const std::vector<Attr>& attrs,
                  Caller caller) {
  if (xs.empty()) fail_at(location_of(caller), "{}: it needs at least one operand", name);
  return Draft::of(xs[0], caller).emit(name, xs, attrs, caller);
}

// `number` as a scalar of `like`'s element type.
Operand scalar(double number, const Operand& like) {
  const DType dtype = like.expr.dtype(like.caller);
  const Tensor value = scalar_of(number, dtype);
  if (!is_float(dtype) && !is_complex(dtype) && to_doubles(value)[0] != number) {
    fail_at(location_of(like.caller), "{} cannot hold {}; cast the other side first", to_string(dtype),
            number);
  }
  return {Draft::of(like.expr, like.caller).emit("constant", {}, {{"value", value}}, like.caller),
          like.caller};
}

}  // namespace

Expr operator+(const Operand& x, const Operand& y) { return emit("add", x, {y.expr}); }
Expr operator-(const Operand& x, const Operand& y) { return emit("subtract", x, {y.expr}); }
Expr operator*(const Operand& x, const Operand& y) { return emit("multiply", x, {y.expr}); }
Expr operator/(const Operand& x, const Operand& y) { return emit("divide", x, {y.expr}); }
Expr operator+(const Operand& x, double y) { return x + scalar(y, x); }
Expr operator-(const Operand& x, double y) { return x - scalar(y, x); }
Expr operator*(const Operand& x, double y) { return x * scalar(y, x); }
Expr operator/(const Operand& x, double y) { return x / scalar(y, x); }
Expr operator+(double x, const Operand& y) { return scalar(x, y) + y; }
Expr operator-(double x, const Operand& y) { return scalar(x, y) - y; }
Expr operator*(double x, const Operand& y) { return scalar(x, y) * y; }
Expr operator/(double x, const Operand& y) { return scalar(x, y) / y; }
Expr operator-(const Operand& x) { return emit("scale", x, {}, {{"scale", -1}}); }

Expr add_n(const std::vector<Expr>& xs, Caller caller) { return emit_on_list("add_n", xs, {}, caller); }
Expr relu(const Operand& x) { return emit("relu", x); }
Expr gelu(const Operand& x, bool approximate) { return emit("gelu", x, {}, {{"approximate", approximate}}); }
Expr sigmoid(const Operand& x) { return emit("sigmoid", x); }
Expr tanh(const Operand& x) { return emit("tanh", x); }
Expr exp(const Operand& x) { return emit("exp", x); }
Expr cast(const Operand& x, DType dtype) { return emit("cast", x, {}, {{"dtype", dtype}}); }

Expr sum(const Operand& x, const Dims& axes, bool keepdim) {
  return emit("sum", x, {}, {{"axis", axes}, {"keepdim", keepdim}});
}

Expr mean(const Operand& x, const Dims& axes, bool keepdim) {
  return emit("mean", x, {}, {{"axis", axes}, {"keepdim", keepdim}});
}

Expr softmax(const Operand& x, int64_t axis) { return emit("softmax", x, {}, {{"axis", axis}}); }

Expr layer_norm(const Operand& x, const Expr& scale, const Expr& bias, double epsilon) {
  const int64_t last = std::ssize(x.expr.shape(x.caller)) - 1;
  return emit("layer_norm", x, {scale, bias}, {{"epsilon", epsilon}, {"begin_norm_axis", last}});
}

Expr matmul(const Operand& x, const Expr& y, bool transpose_x, bool transpose_y) {
  return emit("matmul", x, {y}, {{"transpose_x", transpose_x}, {"transpose_y", transpose_y}});
}

Expr einsum(const std::string& equation, const std::vector<Expr>& xs, Caller caller) {
  return emit_on_list("einsum", xs, {{"equation", equation}}, caller);
}

Expr embedding(const Operand& ids, const Expr& table) { return emit("embedding", ids, {table}); }

Expr attention(const Operand& q, const Expr& k, const Expr& v, bool causal, const Expr& position) {
  return emit("attention", q, {k, v, position}, {{"causal", causal}});
}

Expr write_slice(const Operand& x, const Expr& update, const Expr& position, int64_t axis) {
  return emit("write_slice", x, {update, position}, {{"axis", axis}});
}

Expr reshape(const Operand& x, const Dims& shape) { return emit("reshape", x, {}, {{"shape", shape}}); }

Expr flatten(const Operand& x, int64_t start_axis, int64_t stop_axis) {
  return emit("flatten", x, {}, {{"start_axis", start_axis}, {"stop_axis", stop_axis}});
}

Expr transpose(const Operand& x, const Dims& perm) { return emit("transpose", x, {}, {{"perm", perm}}); }

Expr concat(const std::vector<Expr>& xs, int64_t axis, Caller caller) {
  return emit_on_list("concat", xs, {{"axis", axis}}, caller);
}

std::vector<Expr> split(const Operand& x, const Dims& sections, int64_t axis) {
  Draft& draft = Draft::of(x.expr, x.caller);
  return draft.add(draft.make_op("split", {x.expr}, {{"sections", sections}, {"axis", axis}}, x.caller));
}

Expr slice(const Operand& x, const Dims& axes, const Dims& starts, const Dims& ends) {
  return emit("slice", x, {}, {{"axes", axes}, {"starts", starts}, {"ends", ends}});
}

Expr strided_slice(const Operand& x, const Dims& axes, const Dims& starts, const Dims& ends,
                   const Dims& strides) {
  return emit("strided_slice", x, {},
              {{"axes", axes}, {"starts", starts}, {"ends", ends}, {"strides", strides}});
}

Expr select(const Operand& x, int64_t axis, int64_t index) {
  const int64_t dim = axis < 0 ? axis + std::ssize(x.expr.shape(x.caller)) : axis;
  const int64_t end = index == -1 ? std::numeric_limits<int32_t>::max() : index + 1;
  return emit("slice", x, {},
              {{"axes", {dim}}, {"starts", {index}}, {"ends", {end}}, {"decrease_axis", {dim}}});
}

Expr roll(const Operand& x, const Dims& shifts, const Dims& axes) {
  return emit("roll", x, {}, {{"shifts", shifts}, {"axis", axes}});
}

Expr fill_diagonal_tensor(const Operand& x, const Expr& y, int64_t offset, int64_t dim1, int64_t dim2) {
  return emit("fill_diagonal_tensor", x, {y}, {{"offset", offset}, {"dim1", dim1}, {"dim2", dim2}});
}

Expr shard_index(const Operand& x, int64_t index_num, int64_t nshards, int64_t shard_id,
                 int64_t ignore_value) {
  return emit("shard_index", x, {},
              {{"index_num", index_num},
               {"nshards", nshards},
               {"shard_id", shard_id},
               {"ignore_value", ignore_value}});
}

std::vector<Expr> grad(const Operand& loss, const std::vector<Expr>& values) {
  std::vector<Expr> operands = values;
  operands.insert(operands.begin(), loss.expr);
  Draft& draft = Draft::of(loss.expr, loss.caller);
  return draft.add(draft.make_op("grad", operands, {}, loss.caller));
}

Expr stop_gradient(const Operand& x) { return emit("stop_gradient", x); }

Expr dropout(const Operand& x, double p) {
  return emit("dropout", x, {}, {{"p", p}, {"is_test", false}, {"mode", std::string("upscale_in_train")}});
}

Expr cross_entropy(const Operand& logits, const Expr& labels, int64_t ignore_index) {
  Draft& draft = Draft::of(logits.expr, logits.caller);
  const std::vector<Attr> attrs = {{"soft_label", is_float(labels.dtype(logits.caller))},
                                   {"ignore_index", ignore_index}};
  return draft.add(
      draft.make_op("cross_entropy_with_softmax", {logits.expr, labels}, attrs, logits.caller))[1];
}

Expr reshard(const Operand& x, std::string_view dims) { return emit("reshard", x).shard(dims, x.caller); }

Expr reshard(const Operand& x, const Mesh& mesh, std::string_view dims) {
  return emit("reshard", x).shard(mesh, dims, x.caller);
}

}  // namespace pirogue
