#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op_def.h"

namespace pirogue {

enum class FactorKind : uint8_t {
  Parallel,    // each rank works alone
  Reduced,     // in no result; splitting it makes the results partial
  Windowed,    // a range of the result reads other ranges of the operands
  Normalized,  // splitting it calls for Rule::expand_split
  Whole,       // never split
};

struct Factor {
  int64_t size = 1;  // of a windowed factor, the result's; an operand's dim may differ
  FactorKind kind = FactorKind::Parallel;
  Reduction reduction = Reduction::Sum;  // of a reduced factor
  // Of a windowed factor: the indices of `operand` that the result's `range`, never empty, reads.
  std::function<Window(int operand, Range range)> window;
};

// The factors whose product is one dim, major first. A dim with none, such as a broadcast one, is whole.
using DimFactors = std::vector<int>;
using TensorFactors = std::vector<DimFactors>;

// The op that one rank runs, for Rule::localize to adjust. It starts as the global op on local operands.
// A rank with an empty result, or with nothing to reduce, never gets here.
struct LocalOp {
  std::string name;
  Attrs attrs;
  Values operands;
  // What the rank holds of each global result.
  std::vector<Box> results;
  // What it holds of each operand, apart from windowed dims.
  std::vector<Box> operand_boxes;
  // If set, the operands hold just what Factor::window asked for, along every windowed factor.
  // Otherwise no windowed factor is split, and the operands are whole along them.
  bool windowed = false;

  // If set, the rank runs the ops that this emits instead.
  std::function<Values(Emitter&)> expansion;

  // For when the windows have done the op's work, as they have a slice's.
  void become_copy_of(int operand);
};

// What it takes to run an op with a normalized factor split.
struct SplitCost {
  double bytes = 0;  // received, summed over the shards of all factors
  int exchanges = 0;
  double rounds = 1;  // how often a rank does the work that its local shapes show
};

// How an op may be split: its dims as factors, as einsum writes them.
struct Rule {
  std::vector<Factor> factors;
  std::vector<TensorFactors> operands;  // no dims for one that is left out
  std::vector<TensorFactors> results;

  // Sets of operands in which the op is linear, so that a partial sum passes through when all of one set are
  // partial: {{0, 1}} for add, {{0}, {1}} for multiply. Each set is in ascending order.
  std::vector<std::vector<int>> linear;
  // The kind of partial value that passes through those sets, as a partial max does through `maximum`.
  Reduction linear_over = Reduction::Sum;
  // The op only copies the elements of those operands, so that a partial value of any kind passes.
  bool only_moves_data = false;
  // Each element of a result is one of an operand, or zero. Nothing is rounded, as with `only_moves_data`.
  bool only_selects = false;
  // The op multiplies those operands by floats that may be large or infinite. The terms of a partial sum
  // could become infinities of both signs, which add up to NaN, so none passes.
  bool amplifies = false;

  // Rewrites the attributes that speak of global sizes or offsets. Not called if nothing is split.
  std::function<void(LocalOp&)> localize;

  // Writes the op with ops that reduce small tensors, for when a normalized factor is split. `shards` has,
  // by factor, the ranges that it is cut into. `statistics` is how many tensors the ranks then exchange,
  // each the size of operand 0 without its normalized factors. The values of run-time attributes follow the
  // operands.
  std::function<Values(Emitter&, const Values& operands, const std::vector<std::vector<Range>>& shards)>
      expand_split;
  int statistics = 1;

  // In place of `statistics`, given the number of shards of each factor.
  std::function<SplitCost(const std::vector<int>& shards)> split_cost;
  // In place of `expand_split`, for an op that puts the rows of one operand where another says: each row is
  // sent to the rank that has its place. The normalized factor is on dim 0 of the rows and of the result.
  struct SentRows {
    int rows;
    int ids;
    int dims;  // of the rows, for which there is an id each
  };
  std::optional<SentRows> sent_rows;

  // Its result may be far larger than its operands, so that those can be the cheaper to gather.
  bool spreads = false;

  // Another description of the op, tried where a split does not fit this one. It applies to an op whose
  // operand 0 comes as a window, which this one must never ask for, or with a normalized factor split.
  std::shared_ptr<const Rule> alternative;

  // Every dim whole, to be filled in.
  static Rule whole(const Signature& op);
  // A parallel factor for each dim of result 0, shared with every operand and result that has it after
  // broadcasting. Factor i is dim i.
  static Rule elementwise(const Signature& op);
  // From letters, as in "ik,kj->ij". A letter that no result has is summed, and `_` is a whole dim. An
  // operand that is left out takes its place in the list all the same. A dim of size 1 may broadcast.
  // Factors are numbered in the order in which their letters first appear.
  static Rule einsum(const Signature& op, std::string_view equation);

  // Returns the new factor's index.
  int add_factor(int64_t size, FactorKind kind = FactorKind::Parallel);
};

// Whether the shapes of its dense operands and its results, and what its rule reads, are known before the
// run. If not, every rank runs it on whole tensors. Selected rows are whole on every rank in any case.
bool has_fixed_shapes(const Signature& op);
// The op's rule, or Rule::whole if it has none or its shapes are not fixed.
Rule rule_of(const Signature& op);
// "ik,kj->ij, k reduced".
std::string to_string(const Rule& rule);

}  // namespace pirogue
