#pragma once

// Readers of Paddle's inference models. docs/paddle-models.md says what they take.

#include <string>

#include "frontend/files/mapped_file.h"
#include "ir/module.h"

namespace pirogue {

// Whether `path` stands for a Paddle model: a file whose content starts as a ProgramDesc or as PIR JSON does,
// a folder, or the prefix of a .json or .pdmodel file.
bool is_paddle_model(const std::string& path);
// The program file of the model in a folder, or of the one with a path prefix. Any other path is returned.
std::string find_paddle_program(const std::string& path);

// Reads a ProgramDesc, which gives `legacy.*` ops, or PIR JSON, and maps the weights beside it, if any.
Module read_paddle_model(const MappedFile& file);
// The same for whatever `find_paddle_program` finds.
Module read_paddle_model(const std::string& path);

// Maps a combined weight file, such as a .pdiparams, as the values of the module's parameters. The file has
// no names: its tensors are those of the parameters, in the order of their names. On failure nothing changes.
void read_paddle_weights(const MappedFile& file, Module& module);
// Maps the weights that `folder` holds as one file for each parameter. False if it holds none.
bool read_weight_files(const std::string& folder, Module& module);

}  // namespace pirogue
