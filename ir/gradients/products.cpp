// The gradients of matrix products, einsum and attention.

#include <algorithm>
#include <cmath>

#include "ir/gradients/gradients.h"
#include "ir/ops/subscripts.h"
#include "ir/ops/support.h"

namespace pirogue::gradients {
namespace {

// The subscripts of a matmul are any characters, and einsum takes letters.
Subscripts in_letters(Subscripts subscripts) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string seen;
  const auto rename = [&](std::string& term) {
    for (char& letter : term) {
      if (seen.find(letter) == std::string::npos) seen += letter;
      letter = kLetters[seen.find(letter)];
    }
  };
  std::for_each(subscripts.operands.begin(), subscripts.operands.end(), rename);
  rename(subscripts.result);
  return subscripts;
}

// The product of the result's gradient and the other operands.
Term of_factor(const Backward& b, const Subscripts& subscripts, size_t index) {
  Subscripts product{{subscripts.result}};
  Terms factors = {b.dy()};
  for (size_t other = 0; other < b.operands.size(); ++other) {
    if (other == index) continue;
    product.operands.push_back(subscripts.operands[other]);
    factors.push_back(b.x(other));
  }
  const auto size_elsewhere = [&](char letter) {
    int64_t size = 1;
    for (size_t i = 0; i < factors.size(); ++i) {
      const size_t dim = product.operands[i].find(letter);
      if (dim != std::string::npos && factors[i].shape()[dim] != 1) size = factors[i].shape()[dim];
    }
    return size;
  };
  // The gradient is the same all along a dim that no other tensor has, and zero off a diagonal.
  const Term own = b.x(index);
  const std::string& letters = subscripts.operands[index];
  Shape shape(own.rank(), 1);
  for (int dim = 0; dim < own.rank(); ++dim) {
    if (letters.find(letters[dim]) != dim || own.shape()[dim] == 1 || size_elsewhere(letters[dim]) == 1)
      continue;
    product.result += letters[dim];
    shape[dim] = own.shape()[dim];
  }
  // The factor that has the result's columns comes second, so that the result need not be transposed.
  if (factors.size() > 1 && !product.result.empty() &&
      product.operands[1].find(product.result.back()) == std::string::npos) {
    std::swap(factors[0], factors[1]);
    std::swap(product.operands[0], product.operands[1]);
  }
  Term g = of_all("einsum", factors, {{"equation", product.equation()}}).reshaped(shape);
  for (int dim = 0; dim < own.rank(); ++dim) {
    const auto first = static_cast<int>(letters.find(letters[dim]));
    if (first == dim) continue;
    const Term places = Term(g.emitter(), g.emitter().scalar(0, DType::I64));
    g = where(equal(places.counting(own.shape()[dim], dim, own.rank()),
                    places.counting(own.shape()[dim], first, own.rank())),
              g);
  }
  return g;
}

// By query and key, whether the one sees the other. None if all do.
Term seen_keys(const Backward& b) {
  const int64_t queries = b.x(0).shape()[1], keys = b.x(1).shape()[1];
  const bool is_causal = b.attrs().flag("causal");
  if (!is_causal && !b.x(3)) return {};
  Emitter& emitter = b.x().emitter();
  const Term first = b.x(3) ? b.x(3).reshaped({}) : Term(emitter, emitter.scalar(keys - queries, DType::I64));
  const Term end =
      is_causal ? first + first.counting(queries, 0, 2) + 1 : first + static_cast<double>(queries);
  return less(first.counting(keys), end);
}

}  // namespace

Terms of_product(const Backward& b) {
  const Subscripts subscripts = in_letters(subscripts_of(b.signature));
  Terms found;
  for (size_t i = 0; i < b.operands.size(); ++i) found.push_back(of_factor(b, subscripts, i));
  return found;
}

// The weights are computed again, so that only one layer's are held at a time.
Terms of_attention(const Backward& b) {
  const Shape& shape = b.x().shape();
  if (element_count(shape) == 0) return {Term()};
  const int64_t key_heads = b.x(1).shape()[2];
  // The heads that share a key head are a dim g of their own, unless there is one of each kind.
  const bool is_grouped = key_heads != shape[2];
  const Shape grouped =
      is_grouped ? Shape{shape[0], shape[1], key_heads, shape[2] / key_heads, shape[3]} : shape;
  const auto product = [&](std::string equation, Term x, Term y) {
    if (!is_grouped) std::erase(equation, 'g');
    return x.with("einsum", {y}, {{"equation", equation}});
  };
  const double given = b.attrs().number("scale");
  const double scale = given != 0 ? given : 1 / std::sqrt(static_cast<double>(shape[3]));
  const Term q = b.x(0).widened().reshaped(grouped), k = b.x(1).widened(), v = b.x(2).widened();
  const Term g = b.dy().widened().reshaped(grouped);
  Term scores = product("bqhgd,bkhd->bhgqk", q, k) * scale;
  if (const Term seen = seen_keys(b)) scores = scores + where(seen, q.scalar(0), q.scalar(-INFINITY));
  const Term weights = scores.op("softmax");
  const Term of_weights = product("bqhgd,bkhd->bhgqk", g, v);
  const Term of_scores = weights * (of_weights - (of_weights * weights).reduced("sum", {-1})) * scale;
  return {product("bhgqk,bkhd->bqhgd", of_scores, k).reshaped(shape),
          product("bhgqk,bqhgd->bkhd", of_scores, q), product("bhgqk,bqhgd->bkhd", weights, g)};
}

}  // namespace pirogue::gradients
