#pragma once

// What the fuzzed files refer to: weights and plans belong to a program, and an index to other files.

#include <string>
#include <string_view>
#include <vector>

#include "frontend/files/mapped_file.h"
#include "ir/module.h"

namespace pirogue::fuzz {

// The parameters of an exported model; and parameters of several kinds whose sizes the file settles.
const std::vector<Module>& programs_with_weights();

const Module& program_for_plans();

// It has `a.safetensors` and `b.safetensors`, with one tensor each, `a` and `b`.
const std::string& folder_of_shards();

// A copy on the heap, where AddressSanitizer sees a read past its end; in a mapped file it would not.
MappedFile file_of(std::string_view bytes, std::string path = "input");

}  // namespace pirogue::fuzz
