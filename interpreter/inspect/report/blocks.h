#pragma once

// How a value is cut into blocks. The terminal and the page draw the same thing from this.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/module.h"

namespace pirogue {

struct Blocks {
  Sharding sharding;
  std::vector<std::vector<Range>> ranges;  // by dim, then by shard
  // The dims that run down and across a picture: the last two that are split, or failing those the last whole
  // ones. -1 where the value has too few.
  int down = -1;
  int across = -1;
};

// Nothing if the value's sizes or its sharding are not known.
std::optional<Blocks> blocks_of(const Module& module, const Value& value);

// How the value lies on the ranks, in a few sentences for someone who does not know the notation.
std::string distribution_in_words(const Module& module, const Value& value);

// Each name that a value of the module answers to. A value's own name comes before any other's second name.
std::map<std::string, ValueId, std::less<>> names_in(const Module& module);

// The value of `sharded` that the user calls `name`: a value's own name, or that of an input, a parameter, a
// state or an output. Fails, suggesting the nearest, if there is none.
ValueId value_called(std::string_view name, const Module& original, const Module& sharded);

}  // namespace pirogue
