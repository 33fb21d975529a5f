#pragma once

// Programs in files, of every format.

#include <string>
#include <string_view>

#include "frontend/files/atomic_file.h"
#include "ir/module.h"

namespace pirogue {

// The text form as a user may give it: without the ops that `fuse` makes, which trust their maker.
Module read_text_program(std::string_view text, const std::string& source);
// Reads a .pir, .pirb or Paddle model, told apart by content, with the weights that are part of it.
Module read_program(const std::string& path);
// If weights are missing, takes them from the .safetensors or .pdiparams file named as `path` is, if any.
// Returns what `load_weights` gives for each file.
Strings load_weights_beside(Module& module, const std::string& path);

// Writes the form that the extension names: .pir, or .pirb with the weights.
void write_program(const Module& module, const std::string& path);
// For a caller that commits several files together. `file` is to be at `path`.
void write_program(const Module& module, const std::string& path, AtomicFile& file);

}  // namespace pirogue
