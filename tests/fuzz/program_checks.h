#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/module.h"

namespace pirogue::fuzz {

std::string binary_of(const Module& module);
Module read_binary_copy(std::string_view bytes);

// Throws Fault unless both saved forms give the program back.
void check_round_trips(const Module& module);

// Runs every pass and the memory plan. `seed` chooses what the program leaves open: the sizes of its inputs,
// the back end, and if it has no mesh a small one, with annotations.
void compile(Module module, uint64_t seed);

}  // namespace pirogue::fuzz
