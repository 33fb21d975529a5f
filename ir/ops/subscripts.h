#pragma once

#include <string>

#include "ir/op_def.h"

namespace pirogue {

// A product as einsum writes it: one character for each dim of each tensor, with no ellipsis left.
struct Subscripts {
  Strings operands;
  std::string result;

  // "ik,kj->ij".
  std::string equation() const;
};

// Those of a matmul, a bmm or an einsum. Fails if they do not fit the operands' ranks.
Subscripts subscripts_of(const Signature& op);

}  // namespace pirogue
