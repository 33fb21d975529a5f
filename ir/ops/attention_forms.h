#pragma once

#include "ir/sharding/rule.h"

namespace pirogue {

// Attention and its gradient, written with other ops. `op` is an `attention` or an `attention_grad`.
// With the keys in blocks that stay where they lie, and every query meeting each block.
Values attend_by_blocks(Emitter& emitter, const Signature& op, const Values& operands,
                        const std::vector<Range>& blocks);
// With queries and keys in so many blocks each, and the blocks of keys going round.
Values attend_in_ring(Emitter& emitter, const Signature& op, const Values& operands, int64_t blocks);
Values attention_gradients(Emitter& emitter, const Signature& op, const Values& operands);
Values attention_gradients_in_ring(Emitter& emitter, const Signature& op, const Values& operands,
                                   int64_t blocks);

Values expand_attention_part(Emitter& emitter, const Signature& op, const Values& operands);

}  // namespace pirogue
