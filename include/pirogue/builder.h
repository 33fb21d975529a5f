#pragma once

// Writing a program in C++. Every op is checked as it is made, and an error names the line that made it.

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "pirogue/mesh.h"
#include "pirogue/program.h"
#include "pirogue/tensor.h"

namespace pirogue {

// A place in the user's source. As a default argument, `here()` is the place of the call.
struct Caller {
  const char* file;
  int line;
  static constexpr Caller here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

class Draft;  // the program so far; for the library's own use

// A value of a program that is being built. A default one stands for an optional operand that is left out.
class Expr {
 public:
  Expr() = default;

  DType dtype(Caller caller = Caller::here()) const;
  Shape shape(Caller caller = Caller::here()) const;  // may hold kDynamic

  // Annotates this value, on the builder's mesh or another. `dims` is written as in the text form: "[dp, _]".
  Expr shard(std::string_view dims, Caller caller = Caller::here()) const;
  Expr shard(const Mesh& mesh, std::string_view dims, Caller caller = Caller::here()) const;
  // Gives it the name that the text form, reports and --shard use.
  Expr named(std::string_view name, Caller caller = Caller::here()) const;

 private:
  friend class Draft;
  std::shared_ptr<Draft> draft_;
  int32_t id_ = -1;
};

// An Expr where it is passed. It notes the caller's line, which an operator has no other way to learn.
struct Operand {
  Operand(Expr expr, Caller caller = Caller::here()) : expr(std::move(expr)), caller(caller) {}
  Expr expr;
  Caller caller;
};

// An op's attribute: {"axis", 1}, {"perm", {1, 0}}, or {"shape", expr} for one that a value gives.
struct Attr {
  using Variant = std::variant<bool, int64_t, double, std::string, DType, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, Tensor, Expr>;

  Attr(std::string name, Variant value) : name(std::move(name)), value(std::move(value)) {}
  Attr(std::string name, std::initializer_list<int64_t> value)
      : Attr(std::move(name), Variant(std::vector<int64_t>(value))) {}

  std::string name;
  Variant value;
};

// Copies write the same program. It and its Exprs are for one thread at a time.
class Builder {
 public:
  // For one device, or for `mesh`.
  Builder();
  explicit Builder(const Mesh& mesh);

  Expr input(const std::string& name, DType dtype, const Shape& shape, Caller caller = Caller::here());
  Expr parameter(const std::string& name, const Tensor& value, Caller caller = Caller::here());
  // One whose value Program::load_weights or Program::set_weight gives later.
  Expr parameter(const std::string& name, DType dtype, const Shape& shape, Caller caller = Caller::here());
  Expr constant(const Tensor& value, Caller caller = Caller::here());
  void output(const std::string& name, const Operand& value);

  // A value that stays on its ranks between a session's runs, and starts as zeros.
  Expr state(const std::string& name, DType dtype, const Shape& shape, Caller caller = Caller::here());
  // One that starts as `first`, which is a weight of the program.
  Expr state(const std::string& name, const Tensor& first, Caller caller = Caller::here());
  void set_state(const std::string& name, const Operand& value);

  // Any op of docs/ops.md: its first result, or all of them.
  Expr op(std::string_view name, const std::vector<Expr>& operands, const std::vector<Attr>& attrs = {},
          Caller caller = Caller::here());
  std::vector<Expr> op_results(std::string_view name, const std::vector<Expr>& operands,
                               const std::vector<Attr>& attrs = {}, Caller caller = Caller::here());

  // Each function is called once, to build its region, and returns what the region yields.
  using Branch = std::function<std::vector<Expr>()>;
  std::vector<Expr> if_else(const Operand& condition, const Branch& then, const Branch& otherwise);
  // `body` takes the carried values, and returns the next condition and then their next values.
  using Body = std::function<std::vector<Expr>(const std::vector<Expr>& carried)>;
  std::vector<Expr> while_loop(const Operand& condition, const std::vector<Expr>& carried, const Body& body);

  // Values made from now on are named "scope.op", such as %layer3.matmul. With no scope they are numbered.
  void set_scope(std::string scope);

  // The program so far. The builder can go on.
  Program build() const;

 private:
  std::shared_ptr<Draft> draft_;
};

// These broadcast. A number takes the other side's element type.
Expr operator+(const Operand& x, const Operand& y);
Expr operator-(const Operand& x, const Operand& y);
Expr operator*(const Operand& x, const Operand& y);
Expr operator/(const Operand& x, const Operand& y);
Expr operator+(const Operand& x, double y);
Expr operator-(const Operand& x, double y);
Expr operator*(const Operand& x, double y);
Expr operator/(const Operand& x, double y);
Expr operator+(double x, const Operand& y);
Expr operator-(double x, const Operand& y);
Expr operator*(double x, const Operand& y);
Expr operator/(double x, const Operand& y);
Expr operator-(const Operand& x);

// The common ops, by name. docs/ops.md says what each does.
using Dims = std::vector<int64_t>;

Expr add_n(const std::vector<Expr>& xs, Caller caller = Caller::here());
Expr relu(const Operand& x);
Expr gelu(const Operand& x, bool approximate = false);
Expr sigmoid(const Operand& x);
Expr tanh(const Operand& x);
Expr exp(const Operand& x);
Expr cast(const Operand& x, DType dtype);

// With no axes, over all of them.
Expr sum(const Operand& x, const Dims& axes = {}, bool keepdim = false);
Expr mean(const Operand& x, const Dims& axes = {}, bool keepdim = false);
Expr softmax(const Operand& x, int64_t axis = -1);
// Over the last dim.
Expr layer_norm(const Operand& x, const Expr& scale, const Expr& bias, double epsilon = 1e-5);

Expr matmul(const Operand& x, const Expr& y, bool transpose_x = false, bool transpose_y = false);
Expr einsum(const std::string& equation, const std::vector<Expr>& xs, Caller caller = Caller::here());
Expr embedding(const Operand& ids, const Expr& table);
// On [batch, tokens, heads, size]. With a `position`, k and v are caches, filled up to it plus q's tokens.
Expr attention(const Operand& q, const Expr& k, const Expr& v, bool causal, const Expr& position = {});
Expr write_slice(const Operand& x, const Expr& update, const Expr& position, int64_t axis);

Expr reshape(const Operand& x, const Dims& shape);
Expr flatten(const Operand& x, int64_t start_axis = 0, int64_t stop_axis = -1);
Expr transpose(const Operand& x, const Dims& perm);
Expr concat(const std::vector<Expr>& xs, int64_t axis, Caller caller = Caller::here());
std::vector<Expr> split(const Operand& x, const Dims& sections, int64_t axis);
Expr slice(const Operand& x, const Dims& axes, const Dims& starts, const Dims& ends);
Expr strided_slice(const Operand& x, const Dims& axes, const Dims& starts, const Dims& ends,
                   const Dims& strides);
// x at `index` along `axis`, without that dim.
Expr select(const Operand& x, int64_t axis, int64_t index);
Expr roll(const Operand& x, const Dims& shifts, const Dims& axes = {});
Expr fill_diagonal_tensor(const Operand& x, const Expr& y, int64_t offset = 0, int64_t dim1 = 0,
                          int64_t dim2 = 1);
Expr shard_index(const Operand& x, int64_t index_num, int64_t nshards, int64_t shard_id,
                 int64_t ignore_value = -1);

// The gradients of `loss`, a float of one element, by each of `values`. pirogue/train.h makes a whole
// training step.
std::vector<Expr> grad(const Operand& loss, const std::vector<Expr>& values);
Expr stop_gradient(const Operand& x);
// Zeroes each element with the chance `p`, and scales the others up.
Expr dropout(const Operand& x, double p);
// Of each row of `logits`, whose last dim it keeps as 1. The labels are classes, or floats that weigh every
// class.
Expr cross_entropy(const Operand& logits, const Expr& labels, int64_t ignore_index = -100);

// The same global value under another sharding; x keeps its own.
Expr reshard(const Operand& x, std::string_view dims);
Expr reshard(const Operand& x, const Mesh& mesh, std::string_view dims);

}  // namespace pirogue
