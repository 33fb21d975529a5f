#pragma once

// The .pirb form of a program; see schema/program.fbs.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "ir/module.h"

namespace pirogue {

// The version that is written, and the newest that is read.
inline constexpr uint32_t kFormatVersion = 2;
// The first that has checksums.
inline constexpr uint32_t kChecksumVersion = 2;

bool has_binary_identifier(std::string_view bytes);

// Reads and verifies a file's bytes. The module's tensors refer to them, and hold `owner` to keep them alive.
Module read_binary(std::string_view bytes, const std::shared_ptr<const void>& owner,
                   const std::string& source);

// Hands the file's bytes to `write`, piece by piece.
void write_binary(const Module& module, const std::function<void(std::string_view)>& write);

// Fails on an op that was made for this machine alone, and so belongs in no file.
void require_portable(const Module& module);

}  // namespace pirogue
