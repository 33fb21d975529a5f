#pragma once

#include "ir/op_def.h"
#include "ir/term.h"

namespace pirogue {

// What a gradient rule is given: an op of static types, and the gradients of its results.
struct Backward {
  const Op& op;
  Signature signature;
  Terms operands;
  Terms results;
  // None for a result that the loss does not depend on. That of an elementwise op may only broadcast to its
  // result's shape.
  Terms gradients;

  const Attrs& attrs() const { return op.attrs; }
  Term x(size_t index = 0) const { return index < operands.size() ? operands[index] : Term(); }
  Term y(size_t index = 0) const { return results[index]; }
  // Zeros where there is none.
  Term dy(size_t index = 0) const {
    return gradients[index] ? gradients[index] : y(index).zeros(y(index).shape());
  }

  // Emits an op with `attrs`, and with those attributes of this op that `names` lists, under the second of
  // each pair of names. They may be given at run time.
  using Names = std::initializer_list<std::pair<const char*, const char*>>;
  Term emit_with_attrs(std::string_view name, const Terms& of, Attrs attrs, Names names) const;
};

// A rule as a formula of the operand x, the result y, its gradient g, and `b` for all else.
#define PIROGUE_GRADIENT(...)                                     \
  [](const Backward& b) {                                         \
    [[maybe_unused]] const Term x = b.x(), y = b.y(), g = b.dy(); \
    return Terms{__VA_ARGS__};                                    \
  }

// The rules that are longer than a line.
namespace gradients {

// movement.cpp
Terms of_view(const Backward& b);
Terms of_transpose(const Backward& b);
Terms of_concat(const Backward& b);
Terms of_slice(const Backward& b);
Terms of_set_value(const Backward& b);
Terms of_write_slice(const Backward& b);
Terms of_roll(const Backward& b);
Terms of_tile(const Backward& b);
Terms of_pad(const Backward& b);
Terms of_fill_diagonal(const Backward& b);
Terms by_same_op(const Backward& b);
Terms unchanged(const Backward& b);

// indexing.cpp
Terms of_embedding(const Backward& b);
Terms of_gather(const Backward& b);
Terms of_gather_nd(const Backward& b);
Terms of_take_along_axis(const Backward& b);
Terms of_scatter(const Backward& b);
Terms of_scatter_nd_add(const Backward& b);
Terms of_put_along_axis(const Backward& b);
Terms of_sort(const Backward& b);

// reductions.cpp
Terms of_sum(const Backward& b);
Terms of_mean(const Backward& b);
Terms of_extreme(const Backward& b);
Terms of_prod(const Backward& b);
Terms of_p_norm(const Backward& b);
Terms of_cumsum(const Backward& b);
Terms of_softmax(const Backward& b);
Terms of_log_softmax(const Backward& b);
Terms of_layer_norm(const Backward& b);
Terms of_batch_norm(const Backward& b);
Terms of_cross_entropy(const Backward& b);

// products.cpp
Terms of_product(const Backward& b);
Terms of_attention(const Backward& b);

// images.cpp
Terms of_conv(const Backward& b);
Terms of_conv_transpose(const Backward& b);
Terms of_pool(const Backward& b);
Terms of_pool_with_index(const Backward& b);
Terms of_interpolation(const Backward& b);
Terms of_prelu(const Backward& b);

// forms.cpp: ops written with others, through which their gradients are taken.
Values cumprod_by_doubling(Emitter& emitter, const Signature& op, const Values& operands);
Values unrolled_rnn(Emitter& emitter, const Signature& op, const Values& operands);
Values unrolled_lstm(Emitter& emitter, const Signature& op, const Values& operands);
Values sequence_pool_by_slices(Emitter& emitter, const Signature& op, const Values& operands);
Values grid_sample_by_gathers(Emitter& emitter, const Signature& op, const Values& operands);
Values deformable_conv_by_gathers(Emitter& emitter, const Signature& op, const Values& operands);

// One element of a linear map along a dim: the result's `output` takes `weight` times the operand's `input`.
struct Tap {
  int64_t output = 0;
  int64_t input = 0;
  double weight = 1;
};
// The transposed map, applied to `g`.
Term spread_back(Term g, int axis, int64_t inputs, const std::vector<Tap>& taps);

}  // namespace gradients

}  // namespace pirogue
