#pragma once

// The pieces of the text form that programs, plans and command lines share.

#include <vector>

#include "ir/attribute.h"
#include "ir/text/lexer.h"

namespace pirogue::text {

using Meshes = std::vector<MeshRef>;

// The newest version of programs, plans and cluster files that is read.
inline constexpr int kTextVersion = 1;

// Reads the `version 1` that such a file may start with, and refuses a newer one.
void read_version(Lexer& lexer);
int64_t read_integer(Lexer& lexer);
// [2, ?, 3]
Shape read_shape(Lexer& lexer);
// f32[2, ?], selected_rows<f32[10, 4]> or list<f32[?]>
Type read_type(Lexer& lexer);
// mesh @m = [dp = 2] ranks [4, 5], which is added to `meshes`.
void read_mesh(Lexer& lexer, Meshes& meshes);
// @m[dp, _] partial(sum: tp). The mesh's name may be left out if there is only one.
Sharding read_sharding(Lexer& lexer, const Meshes& meshes);
Attribute read_attribute(Lexer& lexer, const Meshes& meshes);

}  // namespace pirogue::text
