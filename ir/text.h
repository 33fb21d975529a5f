#pragma once

#include <string>
#include <string_view>

#include "ir/module.h"

namespace pirogue {

// How deep regions may nest, in either form of a program.
inline constexpr int kMaxNesting = 64;

// Reads the text form. `source` names it in locations.
Module parse_module(std::string_view text, const std::string& source);
std::string print_module(const Module& module);

// Reads "[dp, _] partial(sum: tp)", or the same after "@name" of this mesh.
Sharding parse_sharding(std::string_view text, const MeshRef& mesh);
// The same on any of several meshes, of which the text must then name one.
Sharding parse_sharding(std::string_view text, const std::vector<MeshRef>& meshes);

}  // namespace pirogue
