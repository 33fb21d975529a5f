#pragma once

#include <string>
#include <string_view>

#include "ir/module.h"

namespace pirogue {

// Reads the text form. `source` names it in locations.
Module parse_module(std::string_view text, const std::string& source);
std::string print_module(const Module& module);

// Reads "[dp, _] partial(sum: tp)", or the same after "@name" of this mesh.
Sharding parse_sharding(std::string_view text, const MeshRef& mesh);

}  // namespace pirogue
