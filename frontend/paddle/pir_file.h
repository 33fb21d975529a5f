#pragma once

// A PIR JSON file, decoded into plain structs. Values are still the file's numbers.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace pirogue {

// The number that stands for an optional operand or result that is left out.
inline constexpr int64_t kAbsentPirValue = 0;

struct PirTensor {
  std::optional<Type> type;  // none if the file gives none, or one that we lack
  std::optional<Sharding> sharding;
  int64_t lod_level = 0;
};

struct PirValue {
  int64_t id = kAbsentPirValue;
  bool is_vector = false;          // several tensors under one number
  std::vector<PirTensor> tensors;  // otherwise exactly one
};

struct PirOp;

struct PirBlock {
  std::vector<PirValue> arguments;
  std::vector<PirOp> ops;
};

struct PirOp {
  // Paddle's operators go by their bare names; the others keep their dialect: "builtin.combine", "cf.yield".
  std::string name;
  std::vector<int64_t> operands;
  std::vector<PirValue> results;
  Attrs attrs;  // integers of either width are alike here
  std::vector<PirBlock> regions;
  Location location;
};

struct PirFile {
  int64_t release = 0;  // of the Paddle that writes this version of the format; see ir/paddle_releases.h
  PirBlock program;
};

// Declares the file's meshes in `module`, whose `source` names the file.
//
// From one version to the next, Paddle's patches only widen attributes or add some with neutral defaults. So
// all that we know are decoded alike. A later one is refused, since its ops may mean something else.
PirFile decode_pir_file(std::string_view text, Module& module);

}  // namespace pirogue
