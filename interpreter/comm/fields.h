#pragma once

// What processes tell each other, apart from tensors, is a list of strings.

#include <span>
#include <string>
#include <string_view>

#include "ir/attribute.h"
#include "pirogue/error.h"

namespace pirogue {

std::string join_fields(const Strings& fields);
Strings split_fields(std::string_view bytes);

// An error as one field, and back.
std::string encode_error(const Error& error);
Error decode_error(std::string_view bytes);
// The same error, saying which rank met it.
Error on_rank(const Error& error, int rank);

// "rank 2", "ranks 1 and 2", "ranks 1, 2, 3, 4 and 60 more".
std::string name_ranks(std::span<const int> ranks);

}  // namespace pirogue
