#pragma once

namespace pirogue {

struct Signature;

// Whether the op is a group_norm of f32 or 16 bits, with its channels last and its terms in f32.
bool is_channels_last_group_norm(const Signature& op);

}  // namespace pirogue
