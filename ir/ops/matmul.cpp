// Products of matrices and of tensors.

#include <cmath>
#include <map>
#include <numeric>

#include "ir/gradients/gradients.h"
#include "ir/ops/limits.h"
#include "ir/ops/subscripts.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

// The size that subscript `name` has once the operands are broadcast.
int64_t size_of_subscript(const Signature& op, const Subscripts& subscripts, char name) {
  int64_t size = 1;
  for (int i = 0; i < op.operand_count(); ++i) {
    const std::string& term = subscripts.operands[i];
    for (size_t dim = 0; dim < term.size(); ++dim) {
      if (term[dim] != name) continue;
      const int64_t own = op.operand(i).shape[dim];
      merge_dims(own, op.operand(i).shape[term.find(name)], "the dims of a diagonal");
      if (own != 1 && size != 1 && !compatible(own, size)) {
        fail("dim {} of {} does not match a dim of size {}", dim, to_string(op.operand(i)), size);
      }
      size = broadcast_shapes({size}, {own})[0];
    }
  }
  return size;
}

Types infer_product(const Signature& op) {
  if (op.operand_count() > kMostEinsumOperands)
    fail("it takes at most {} operands, not {}", kMostEinsumOperands, op.operand_count());
  require_dense(op);
  if (op.operand(0).dtype == DType::Bool) fail("it cannot multiply {}", to_string(op.operand(0)));
  for (int i = 1; i < op.operand_count(); ++i) require_same_dtype(op, 0, i);
  const Subscripts subscripts = subscripts_of(op);
  for (const std::string& term : subscripts.operands) {
    for (const char name : term) size_of_subscript(op, subscripts, name);
  }
  Shape shape;
  for (const char name : subscripts.result) shape.push_back(size_of_subscript(op, subscripts, name));
  return {{op.operand(0).dtype, shape}};
}

Types infer_matmul(const Signature& op) {
  const Subscripts subscripts = subscripts_of(op);
  const int64_t x_depth = op.operand(0).shape[subscripts.operands[0].find('k')];
  const int64_t y_depth = op.operand(1).shape[subscripts.operands[1].find('k')];
  if (!compatible(x_depth, y_depth)) {
    fail("it cannot multiply {} by {}: the dims to sum over have sizes {} and {}", to_string(op.operand(0)),
         to_string(op.operand(1)), x_depth, y_depth);
  }
  return infer_product(op);
}

Types infer_bmm(const Signature& op) {
  require_rank(op, 0, 3);
  require_rank(op, 1, 3);
  merge_dims(op.operand(0).shape[0], op.operand(1).shape[0], "the batch sizes");
  return infer_matmul(op);
}

Rule product_rule(const Signature& op) {
  Rule rule = Rule::einsum(op, subscripts_of(op).equation());
  std::vector<int> all(op.operand_count());
  std::iota(all.begin(), all.end(), 0);
  mark_as_multiplying(rule, op, all);
  if (all.size() == 1) rule.amplifies = false;  // there is nothing to multiply it by
  return rule;
}

// Writes the subscripts with letters alone, as an equation must be.
std::string lettered_equation(const Subscripts& subscripts) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string equation = subscripts.equation();
  std::string seen;
  for (size_t at = 0; at < equation.size(); ++at) {
    char& name = equation[at];
    if (name == ',' || name == '-' || name == '>') continue;
    if (seen.find(name) == std::string::npos) seen += name;
    name = kLetters.at(seen.find(name));
  }
  return equation;
}

// The subscripts of two operands that another or the result needs.
std::string kept_subscripts(const Subscripts& left, size_t first, size_t second) {
  std::string needed = left.result;
  for (size_t other = 0; other < left.operands.size(); ++other) {
    if (other != first && other != second) needed += left.operands[other];
  }
  const std::string present = left.operands[first] + left.operands[second];
  std::string kept;
  for (const char name : needed) {
    if (present.find(name) != std::string::npos && kept.find(name) == std::string::npos) kept += name;
  }
  return kept;
}

// The pair of operands whose product takes the fewest multiplications; of several such, the first.
std::pair<size_t, size_t> cheapest_pair(const Subscripts& left, const std::map<char, int64_t>& sizes) {
  std::pair<size_t, size_t> best = {0, 1};
  double least = INFINITY;
  for (size_t second = 1; second < left.operands.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const std::string present = left.operands[first] + left.operands[second];
      double work = 1;
      for (const auto& [name, size] : sizes)
        work *= present.find(name) == std::string::npos ? 1 : static_cast<double>(size);
      if (work < least) std::tie(least, best) = std::pair(work, std::pair(first, second));
    }
  }
  return best;
}

// Multiplies the cheapest pair each time, and sums each subscript as soon as nothing else needs it.
Values expand_einsum(Emitter& emitter, const Signature& op, const Values& operands) {
  if (operands.size() <= 2) return {};
  Subscripts left = subscripts_of(op);
  std::map<char, int64_t> sizes;
  for (const std::string& term : left.operands) {
    for (const char name : term) sizes[name] = size_of_subscript(op, left, name);
  }
  Values factors = operands;
  while (factors.size() > 1) {
    const auto [first, second] = cheapest_pair(left, sizes);
    const std::string kept = kept_subscripts(left, first, second);
    const std::string equation = lettered_equation({{left.operands[first], left.operands[second]}, kept});
    factors[first] = emitter.emit("einsum", {factors[first], factors[second]}, {{"equation", equation}});
    left.operands[first] = kept;
    factors.erase(factors.begin() + static_cast<int64_t>(second));
    left.operands.erase(left.operands.begin() + static_cast<int64_t>(second));
  }
  return factors;
}

Types infer_addmm(const Signature& op) {
  require_dense(op);
  for (const int operand : {1, 2}) {
    require_rank(op, operand, 2);
    require_same_dtype(op, 0, operand);
  }
  merge_dims(op.operand(1).shape[1], op.operand(2).shape[0], "the dims to sum over");
  const Shape product = {op.operand(1).shape[0], op.operand(2).shape[1]};
  if (!compatible(broadcast_shapes(product, op.operand(0).shape), product)) {
    fail("the input {} does not broadcast to {}", to_string(op.operand(0)), shape_string(product));
  }
  return {{op.operand(0).dtype, product}};
}

Values expand_addmm(Emitter& emitter, const Signature& op, const Values& operands) {
  const ValueId product = emitter.emit("matmul", {operands[1], operands[2]});
  return {emitter.emit("add", {emitter.emit("scale", {product}, {{"scale", op.attrs.at("alpha")}}),
                               emitter.emit("scale", {operands[0]}, {{"scale", op.attrs.at("beta")}})})};
}

int64_t matmul_fan_in(const Signature& op, int operand) {
  const Shape& shape = op.operand(operand).shape;
  const bool transposed = op.attrs.flag(operand == 0 ? "transpose_x" : "transpose_y");
  const bool sums_last = shape.size() == 1 || (operand == 0) != transposed;
  return shape[shape.size() - (sums_last ? 1 : 2)];
}

}  // namespace

void declare_matmul_ops(OpDefs& ops) {
  ops.push_back({
      .name = "matmul",
      .summary =
          "The matrix product over the last two dims; the others broadcast. An operand of one dim is a "
          "vector, and is never transposed.",
      .operands = {"x", "y"},
      .attrs = {{"transpose_x", AttrKind::Bool, false}, {"transpose_y", AttrKind::Bool, false}},
      .traits = kKeepsLod | kSumsProducts | kNeverFails,
      .infer = infer_matmul,
      .rule = product_rule,
      .gradient = gradients::of_product,
      .fuses_as = FusesAs::MatrixProduct,
      .fan_in = matmul_fan_in,
      .examples = {"f32[$i, $k], f32[$k, $j]", "f32[$b, $i, $k], f32[$j, $k] {transpose_y = true}",
                   "f32[$a, 1, $k, $i], f32[$b, $k, $j] {transpose_x = true}", "f32[$k], f32[$b, $k, $j]",
                   "f32[$b, $i, $k], f32[$k]", "i64[$k], i64[$k]"},
  });
  ops.push_back({
      .name = "bmm",
      .summary = "The products of two equally long batches of matrices.",
      .operands = {"x", "y"},
      .traits = kSumsProducts,
      .infer = infer_bmm,
      .rule = product_rule,
      .gradient = gradients::of_product,
      .fuses_as = FusesAs::MatrixProduct,
      .examples = {"f32[$b, $i, $k], f32[$b, $k, $j]"},
  });
  ops.push_back({
      .name = "einsum",
      .summary = "The product of the operands, summed over the letters of `equation` that the result lacks.",
      .operands = {"xs*"},
      .attrs = {{"equation", AttrKind::String}},
      .traits = kSumsProducts | kNeverFails | kMayTakeLong,
      .infer = infer_product,
      .rule = product_rule,
      .expand = expand_einsum,
      .gradient = gradients::of_product,
      .fuses_as = FusesAs::MatrixProduct,
      .examples = {R"(f32[$b, $t, $e], f32[$e, $h, $d] {equation = "bte,ehd->bthd"})",
                   R"(f32[$b, $h, $d], f32[$h, $d, $e] {equation = "bhd,hde->eb"})",
                   R"(f32[$a, $b, $c] {equation = "abc->ca"})", R"(f32[$a, $b, $a] {equation = "aba->ab"})",
                   R"(f32[$a, $i, $k], f32[1, $j] {equation = "...ik,kj"})",
                   R"(f32[$i, $j], f32[$j, $k], f32[$k, $l] {equation = "ij,jk,kl->il"})"},
  });
  ops.push_back({
      .name = "addmm",
      .summary = "beta * input + alpha * matmul(x, y).",
      .operands = {"input", "x", "y"},
      .attrs = {{"beta", AttrKind::Scalar, 1.0}, {"alpha", AttrKind::Scalar, 1.0}},
      .infer = infer_addmm,
      .expand = expand_addmm,
      .examples = {"f32[$j], f32[$i, $k], f32[$k, $j] {beta = 0.5, alpha = 2.0}"},
  });
}

}  // namespace pirogue
