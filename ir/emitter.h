#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace pirogue {

// Appends checked ops to a block. Parsers, the builder and passes all make ops through it.
class Emitter {
 public:
  Emitter(Module& module, Block& block, Location location = {});
  // For a region: it knows the constants that `outer` does.
  Emitter(const Emitter& outer, Block& region);

  Module& module() const { return module_; }
  const Type& type(ValueId value) const { return module_.type(value); }
  // Of the ops made from now on.
  const Location& location() const { return location_; }
  void set_location(Location location) { location_ = std::move(location); }

  // The block's last so far, or null.
  const Op* last_op() const { return block_.ops.empty() ? nullptr : &block_.ops.back(); }

  // Makes an op and returns its first result. Operands beyond the declared ones give its `attr_operands`.
  ValueId emit(std::string_view name, Values operands, Attrs attrs = {});
  Values emit_all(std::string_view name, Values operands, Attrs attrs = {});

  // The general form. Checks `op`, fills in its defaults, turns constant attribute operands into attributes
  // and gives it new results. Their types are inferred; `declared` ones must agree, and may say more.
  // An op that infers nothing (`data`, `legacy.*`) needs them. Errors carry the op's location.
  Values add(Op op, const std::vector<Type>& declared = {});

  // Appends an op that has its results already, as it is.
  void keep(Op op);

  ValueId constant(Tensor value);
  // A tensor of no dims.
  ValueId scalar(const Attribute& value, DType dtype);
  // The elements of a value made by `constant`, or by a small `full` or `full_int_array`.
  std::optional<Tensor> constant_value(ValueId value) const;

  // Does to `op` what `add` does before it makes results, and returns their types.
  std::vector<Type> check(Op& op, const std::vector<Type>& declared = {}) const;
  // What `add` does last to an op, once it has its results: a random op with no seed gets a stream of its
  // own.
  void choose_stream(Op& op);

 private:
  Module& module_;
  Block& block_;
  Location location_;
  const Emitter* outer_ = nullptr;
  std::unordered_map<ValueId, size_t> constant_ops_;  // their places in the block
  int64_t last_stream_ = 0;                           // the highest among the first `ops_counted_` ops
  size_t ops_counted_ = 0;
};

// Rebuilds every block, inner ones first. `rewrite` gets each op with its operands already replaced. It
// either returns nothing, to keep the op with whatever it changed, or emits other ops and returns the values
// that replace its results. A new value takes the name and sharding of the one that it replaces.
using Rewrite = std::function<std::optional<Values>(Op& op, Emitter& emitter)>;
void rewrite_ops(Module& module, const Rewrite& rewrite);

// Fails, with the op's location, on the first thing that is wrong with the module.
void verify(const Module& module);

}  // namespace pirogue
