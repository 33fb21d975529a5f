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

}  // namespace

Terms of_product(const Backward& b) {
  const Subscripts subscripts = in_letters(subscripts_of(b.signature));
  Terms found;
  for (size_t i = 0; i < b.operands.size(); ++i) found.push_back(of_factor(b, subscripts, i));
  return found;
}

Terms of_attention(const Backward& b) {
  if (element_count(b.x().shape()) == 0) return {Term()};
  Emitter& emitter = b.x().emitter();
  return terms_of(
      emitter,
      emitter.emit_all("attention_grad", ids_of({b.x(0), b.x(1), b.x(2), b.y(), b.dy(), b.x(3)}), b.attrs()));
}

}  // namespace pirogue::gradients
