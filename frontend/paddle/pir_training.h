#pragma once

// What a program that Paddle saved with its optimiser has beyond one for inference.

#include <map>
#include <set>

#include "frontend/paddle/pir_ops.h"

namespace pirogue {

// Which op each `*_grad` op of a program is the gradient of. With that, our own rules can stand in for
// Paddle's.
struct PirBackward {
  struct Gradient {
    const PirOp* forward = nullptr;
    size_t result = 0;  // of the forward op
    int64_t given = 0;  // the value that is that result's gradient
    std::vector<size_t>
        operands;  // for each of its own results, the forward op's operand that it is the gradient of
  };

  std::map<const PirOp*, Gradient> gradients;
  std::map<const PirOp*, std::set<size_t>> varied;  // by forward op, the operands that have gradients
  const PirOp* seed = nullptr;                      // makes the gradient of the loss, which is its operand
};

// Whether it is the `*_grad` op of an operator that we have.
bool is_pir_gradient(std::string_view name);
PirBackward find_backward(const PirBlock& program);

// The values at which the program stops a gradient that would otherwise pass, as `detach` does.
std::set<int64_t> find_stopped_values(const PirBlock& program);

bool is_pir_optimizer(std::string_view name);
// Returns the new values of the operands that it changes, by their places.
std::map<size_t, ValueId> emit_pir_optimizer(const PirCall& call, Emitter& emitter);

}  // namespace pirogue
