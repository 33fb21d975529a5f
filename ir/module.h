#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/attribute.h"
#include "ir/sharding/sharding.h"
#include "ir/support/error.h"
#include "ir/type.h"

namespace pirogue {

struct OpDef;
struct Op;

// An index into Module::values.
using ValueId = int32_t;
using Values = std::vector<ValueId>;
// An optional operand that is left out; `none` in the text form.
inline constexpr ValueId kNoValue = -1;

struct Value {
  std::string name;  // unique in the module, without the %
  // In a per-rank program the type is the local one. There only the results of `data`, `parameter` and
  // `state` and the operand of `fetch` have a sharding, and with it the shape of the global tensor.
  Type type;
  Shape global_shape;
  std::optional<Sharding> sharding;  // the user's annotation, until completion gives every value one
  bool derived = false;              // the sharding is completion's, not the user's
  int micro_batch = -1;              // whose it is, counted on through the phases of `split-batch`. Not saved
};

// A region's ops may read the values of the blocks around it. Its last op is `yield`.
struct Block {
  Values arguments;
  std::vector<Op> ops;
};

// An attribute that a value gives at run time: `{shape = %s}`.
struct AttrOperand {
  std::string name;
  ValueId value = kNoValue;
};

// The ops that give a program its structure, which the passes and the interpreter handle themselves. Every
// other op is `Compute`, and is known by the rest of its declaration.
enum class OpKind : uint8_t {
  Compute,
  Data,
  Parameter,
  Fetch,
  State,
  SetState,
  Origin,
  If,
  While,
  Yield,
  Reshard,
  FetchWindow,
  SendRows,
  Schedule,
  Await,
  Grad,
};

struct Op {
  std::string name;
  const OpDef* def = nullptr;  // null for a `legacy.*` op, which has no declaration
  Values operands;
  std::vector<AttrOperand> attr_operands;
  Values results;
  Attrs attrs;  // with the defaults filled in, and without those that `attr_operands` give
  std::vector<Block> regions;
  Location location;

  Op();
  Op(const Op&);
  Op(Op&&) noexcept;
  Op& operator=(const Op&);
  Op& operator=(Op&&) noexcept;
  ~Op();

  bool is(OpKind kind) const;
  // The operands that are present, and the attribute operands; not what its regions read.
  Values inputs() const;
};

// A program in SSA form: the global one, or after `partition` that of one rank.
struct Module {
  std::string source;  // the file that it came from, for errors that concern no one op
  std::vector<MeshRef> meshes;
  std::deque<Value> values;  // references stay valid as it grows; may hold values that no op defines
  Block body;
  std::map<std::string, Tensor, std::less<>> weights;  // by the `name` of a parameter op
  std::optional<int> rank;                             // set in a per-rank program
  // What `split-batch` has made: how many a run has, and how many of those are written out. Not saved.
  struct {
    int count = 1;
    int written = 1;
    std::vector<int> in_flight;  // by rank, how many it holds at once; from `order-stages`
  } micro_batches;
  // Set by `convert-precision` if the program computed in 16 bits before it. Not saved.
  bool has_own_halves = false;

  Module();
  Module(const Module&);
  Module(Module&&) noexcept;
  Module& operator=(const Module&);
  Module& operator=(Module&&) noexcept;
  ~Module();

  Value& value(ValueId id) { return values[id]; }
  const Value& value(ValueId id) const { return values[id]; }
  const Type& type(ValueId id) const { return values[id].type; }

  // A value named `name`, or `name.1` and so on if that is taken. With no name it gets a number.
  ValueId add_value(Type type, std::string_view name = {});
  // Gives a value the name `name`, made unique in the same way.
  void rename(ValueId id, std::string_view name);
  // `heir` takes the name and the sharding of `old`, which it replaces.
  void inherit(ValueId heir, ValueId old);
  ValueId find_value(std::string_view name) const;

  // The module's own copy of `mesh`. Fails if it has another mesh of that name.
  MeshRef add_mesh(const Mesh& mesh);
  MeshRef find_mesh(std::string_view name) const;
  // One more than the highest rank of any mesh; 1 with no mesh.
  int rank_count() const;

 private:
  std::string unique_name(std::string_view name, ValueId id);

  std::unordered_map<std::string, ValueId> ids_by_name_;
};

// Whether the op is a parameter, or a state whose first value is the weight of its name.
bool takes_weight(const Op& op);

// Visits every op in order, each before the ops in its regions.
void walk(const Block& block, const std::function<void(const Op&)>& visit);
void walk(Block& block, const std::function<void(Op&)>& visit);
// The top-level ops of a kind: the inputs or the outputs, for instance.
std::vector<const Op*> ops_of(const Module& module, OpKind kind);
// Everything that `op` reads from outside itself, in its regions too. May repeat a value.
Values values_read_by(const Op& op);
// By value, how many times it is read.
std::vector<int> count_uses(const Module& module);
// Drops the ops whose results nothing needs. Inputs and communication ops stay.
void remove_dead_ops(Module& module);

}  // namespace pirogue
