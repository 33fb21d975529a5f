#pragma once

// Bounds on what a file may ask of its reader, each far above real use. docs/limits.md lists them, with those
// on dims, elements and ranks.

#include <cstddef>
#include <string_view>

#include "ir/support/bytes_text.h"
#include "ir/support/error.h"

namespace pirogue {

// Of what is parsed into memory: a .pir, a plan, a ProgramDesc or JSON. Weights are mapped, and have no
// limit.
inline constexpr size_t kMaxParsedBytes = size_t{256} << 20;
// Of a pipe, which cannot be mapped.
inline constexpr size_t kMaxPipeBytes = size_t{1} << 30;
// An archive may unpack to that many bytes, or to that many times its own size.
inline constexpr size_t kMaxUnpackedBytes = size_t{1} << 30;
inline constexpr size_t kMaxUnpackedRatio = 100;

inline constexpr int kMaxJsonNesting = 512;
// Of one program. A few bytes declare a mesh, which then lists all its ranks.
inline constexpr size_t kMaxMeshes = 256;
// Of one program. An op such as `unstack` makes many from a few bytes.
inline constexpr size_t kMaxValues = size_t{1} << 20;
// Of one op. They are searched one by one.
inline constexpr size_t kMaxAttributes = 1024;

// Paddle's regions. Their translation may add some, so this is below kMaxNesting.
inline constexpr int kMaxPaddleNesting = 32;
// The variables that one of Paddle's loops carries. Its body is searched for each.
inline constexpr size_t kMaxPaddleCarried = 4096;
// The name of a legacy op's slot, which is repeated for each variable in it.
inline constexpr size_t kMaxPaddleSlotBytes = 256;
// The operands of all the ops of a PIR file, where one number may stand for a long vector.
inline constexpr size_t kMaxPaddleOperands = size_t{1} << 24;

inline void require_parsable_size(std::string_view bytes, const Location& source) {
  if (bytes.size() <= kMaxParsedBytes) return;
  fail_at(source, "it takes {}, but a file of this kind may take {} at most", bytes_text(bytes.size()),
          bytes_text(kMaxParsedBytes));
}

inline void require_value_count(size_t count) {
  if (count > kMaxValues) fail("a program may have {} values at most", kMaxValues);
}

// `count` includes the attribute that is about to be added.
inline void require_attribute_count(size_t count) {
  if (count > kMaxAttributes) fail("an op may have {} attributes at most", kMaxAttributes);
}

}  // namespace pirogue
