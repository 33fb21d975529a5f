#pragma once

// Programs of single ranks, made ahead of time. Each ends in an `origin` op, which says what the rank cannot
// know from its own part: which global program it is from, and that program's inputs, outputs and states.

#include <optional>
#include <vector>

#include "ir/module.h"

namespace pirogue {

// Of the global program after `insert-reshard`. None if it has sequence offsets, which no file keeps.
std::optional<Op> origin_op(const Module& global);
// The same, but it fails where there is none.
Op required_origin_op(const Module& global);
// Partitions the global program, and ends the result with its `origin`.
Module program_of_rank(Module global, const Op& origin, int rank);
// Leaves a rank's program with only its own shards of the weights, as parameters of their own.
void keep_own_weights(Module& local);

// These fail on a program that has no `origin`.
std::string saved_fingerprint(const Module& saved);
// A stand-in for the global program, with nothing but its meshes and its `data`, `state` and `fetch` ops.
Module interface_of(const Module& saved);
// Fails unless it has just its rank's parts of those inputs, outputs and states.
void check_against_interface(const Module& saved, const Module& interface);

}  // namespace pirogue
