#pragma once

// The messages of Paddle's framework.proto, decoded into plain structs.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.h"

namespace pirogue {

struct VarDesc {
  // Of a tensor, selected rows or a tensor array. Other variables, such as scopes, hold no data.
  std::optional<Type> type;
  std::optional<int> unknown_dtype;  // the code of an element type that we lack
  int64_t lod_level = 0;
  bool persistable = false;
};

// A named input or output of an op, with the variables in it.
struct SlotDesc {
  std::string name;
  Strings variables;
};

struct OpDesc {
  std::string type;
  std::vector<SlotDesc> inputs;  // an attribute that names variables counts as an input
  std::vector<SlotDesc> outputs;
  Attrs attrs;  // element types are names here, not codes
  std::vector<int64_t> sub_blocks;
};

struct BlockDesc {
  std::map<std::string, VarDesc, std::less<>> variables;
  std::vector<OpDesc> ops;
};

struct ProgramDesc {
  std::vector<BlockDesc> blocks;  // one at least
  int64_t release = 0;  // of the Paddle that wrote it, as in ir/paddle_releases.h; 0 if the file does not say
};

// A ProgramDesc has no header, but always starts with block 0 and that block's index.
bool starts_as_program_desc(std::string_view bytes);
// `source` names the file in errors.
ProgramDesc decode_program_desc(std::string_view bytes, const std::string& source);
// The TensorDesc before a tensor's elements in a weight file.
Type decode_tensor_desc(std::string_view bytes);

}  // namespace pirogue
