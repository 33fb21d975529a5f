#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace pirogue {

struct Backward;
class Emitter;
class Term;
struct Rule;

// An op apart from any program: all that inference, a sharding rule or a kernel may know of it.
struct Signature {
  const OpDef* def = nullptr;
  Attrs attrs;
  std::vector<std::optional<Type>> operands;  // one that is left out has no type
  std::vector<Type> results;                  // empty during inference
  // The attributes that operands give at run time. In `attrs` each of their integers is kUnknown, a list
  // having the operand's length. Kernels never see these.
  Strings runtime_attrs;

  int operand_count() const { return static_cast<int>(operands.size()); }
  bool has(int index) const { return index < operand_count() && operands[index].has_value(); }
  const Type& operand(int index) const { return *operands[index]; }
  const Type& result(int index = 0) const { return results[index]; }
  bool is_runtime(std::string_view attr) const;
};

Signature signature_of(const Module& module, const Op& op);

enum class AttrKind : uint8_t {
  Bool,
  Int,
  Float,
  Scalar,  // a bool, an integer, a float or [real, imaginary], kept as written; see scalar_of
  String,
  DType,  // a string; "" stands for none where that is the default
  Ints,   // a lone integer is a list of one
  Floats,
  Strings,
  Tensor,
  Sharding,
  Numbers,  // Ints or Floats, kept as written, since a double does not hold every integer
};

struct AttrDef {
  std::string name;
  AttrKind kind;
  std::optional<Attribute> fallback;  // none if it is required
};

enum OpTrait : unsigned {
  // Each result element depends only on the operand elements at its place, after broadcasting. The
  // result may then overwrite an operand of its own type and shape.
  kElementwise = 1U << 0,
  // Result 0 is operand 0 with some elements changed or added to, and may take its memory. The kernel
  // must work whether or not the two addresses are equal.
  kUpdatesFirstOperand = 1U << 1,
  // Result 0 has operand 0's bytes, under another shape. It needs no kernel.
  kView = 1U << 2,
  // Result 0 has operand 0's sequence offsets when dim 0 keeps its size. Elementwise ops and views do so
  // without this trait.
  kKeepsLod = 1U << 3,
  // Its result is written out in its attributes, where the emitter can read it.
  kConstant = 1U << 4,
  // Moves data between ranks: never dropped, repeated or reordered.
  kCommunication = 1U << 5,
  // Made by passes for one machine; never saved.
  kInternal = 1U << 6,
  // Its rule is asked even when operands give some attributes at run time, if the types are static.
  kRuleTakesRuntimeAttrs = 1U << 7,
  // Its results count as constants when a gradient is taken.
  kStopsGradient = 1U << 8,
  // It runs in every run, though nothing reads its results.
  kHasEffect = 1U << 9,
  // Operand 0 is a batch of images, and they must have pixels. A rank's part of one may be all padding, so
  // `specialize` checks this, and inference does not.
  kNeedsPixels = 1U << 10,
  // It sums products, which is the work that a lower precision speeds up.
  kSumsProducts = 1U << 11,
  // No f32 data make it fail, so it may run where the program would not have run it. Elementwise ops and
  // views are so without this trait.
  kNeverFails = 1U << 12,
  // Its work can be far more than its tensors' sizes show, so it is not run while compiling.
  kMayTakeLong = 1U << 13,
  // Its results hold the elements of operand 0, or of its list of operands, in another arrangement or type.
  // Views do so without this trait.
  kRearranges = 1U << 14,
  // It multiplies or divides operand 0 by operand 1.
  kMultiplies = 1U << 15,
  // Operands 1 and 2 are the keys and values of attention, which a program may keep in states.
  kReadsCache = 1U << 16,
  // Its `expand` also works while an image's batch, height and width are dynamic.
  kExpandsAnySize = 1U << 17,
  // Its inference guesses the result's rank if a dim is dynamic.
  kGuessesRank = 1U << 18,
  // It has an `expand`, which waits until `differentiate` has used its `gradient`.
  kExpandsAfterGradient = 1U << 19,
  // It has an `expand` and a `rule`, and is expanded only in a rank's program, if the target has no kernel
  // for it.
  kExpandsLate = 1U << 20,
  // It steps a parameter, operand 0, by a gradient, which follows the `updated_operands`.
  kOptimizer = 1U << 21,
  // With its indexed dim split, it is an exchange of the rows that operand 1 names; see
  // ir/sharding/row_move.h.
  kRoutesRows = 1U << 22,
  // It stores a weight in another form, or restores it, at load: a GPU has no kernel for it. An annotation by
  // the parameter's name is for what is restored.
  kStandsForWeight = 1U << 23,
  // It has a host kernel alone, which serves every device.
  kRunsOnHost = 1U << 24,
  // It works on the sequences that an operand's offsets mark.
  kNeedsLod = 1U << 25,
};

// Whether `convert-precision` runs an op of f32 in 16 bits.
enum class InHalf : uint8_t {
  Never,  // it may overflow or lose its meaning, as `exp` and `sum` may
  // Its results are of about its operands' size, so it does if they are in 16 bits, or are weights or
  // constants that fit. Views do so unasked.
  WithOperands,
  WithFirst,       // if operand 0 is; the others are then rounded too
  WithFirstAlone,  // the same, but the others stay in f32
  Always,          // as every op that sums products does unasked
};

// Whether `choose-layout` runs an op on NCHW images with their channels last.
enum class ChannelsLast : uint8_t {
  Never,
  Preferred,     // a convolution, which starts a stretch of such ops
  WithFirst,     // if operand 0 is; the others are no images
  OperandsOnly,  // as Preferred, for all its operands; its result is no image
  WithAll,       // if most of its operands are. Elementwise ops do so unasked
};

// The part that an op can play in a fused product.
enum class FusesAs : uint8_t {
  Nothing,
  MatrixProduct,  // one that has subscripts, as ir/ops/subscripts.h says
  Convolution,
  Sum,         // x + y
  Difference,  // x - y
  Product,     // x * y
  Scale,       // by its attributes `scale`, `bias` and `bias_after_scale`
  BatchNorm,
};

// The `activation`, `alpha` and `beta` attributes of a fused op.
struct FusedActivation {
  // none, clip (to [alpha, beta]), leaky_relu (slope alpha), hardsigmoid (slope alpha, offset beta),
  // hardswish, sigmoid, swish, tanh, gelu, gelu_tanh or exp.
  std::string name = "none";
  double alpha = 0;
  double beta = 0;
};

// An operand that an op copies, whole and in order, to one stretch of its result.
struct Nest {
  int operand = 0;
  int64_t offset = 0;  // in elements
};

// The shapes that one rank holds of an op's tensors. That of an operand that is left out is not read.
struct LocalShapes {
  std::vector<Shape> operands;
  std::vector<Shape> results;
};

// Everything about an op but its kernels.
struct OpDef {
  std::string name;
  std::string summary;  // for docs/ops.md
  // "x" is required, "bias?" optional, and "xs*" takes all that remain, one or more.
  Strings operands;
  std::vector<AttrDef> attrs;
  // The attributes that PIR passes as operands, in the order in which they follow `operands`.
  Strings attr_operands;
  OpKind kind = OpKind::Compute;
  unsigned traits = 0;

  // Checks the operands and attributes, calling fail(), and returns the result types. Any dim may be
  // kDynamic. Null if the types must be written out, as those of `data` are.
  std::vector<Type> (*infer)(const Signature&) = nullptr;
  // Asked only when every type is static. Null if the op needs its operands whole.
  Rule (*rule)(const Signature&) = nullptr;
  // Writes the op in terms of others, in which case it needs no rule and no kernel. Asked only when every
  // operand is static. It may decline by returning nothing.
  Values (*expand)(Emitter&, const Signature&, const Values& operands) = nullptr;
  // The gradients of its operands, none for one that has none. Each may have any float type, and any shape
  // that broadcasts with its operand's. It may decline by returning nothing. An op that expands needs no
  // rule.
  std::vector<Term> (*gradient)(const Backward&) = nullptr;
  // In place of that: the op written with others, which serves only to take its gradient.
  Values (*differentiable_form)(Emitter&, const Signature&, const Values& operands) = nullptr;
  // If the result is one unbroken stretch of operand 0, its offset in elements: it becomes a view.
  std::optional<int64_t> (*view_offset)(const Signature&) = nullptr;

  // Of a random op: the op that draws the same values from a key, its operand. See passes/random_keys.h.
  std::string keyed_form;
  // Of an op that may need random numbers: writes it with a random op of that stream, for operands of any
  // shape. The values of run-time attributes follow the operands. It may decline by returning nothing.
  Values (*draw)(Emitter&, const Signature&, const Values& operands, int64_t stream) = nullptr;

  InHalf in_half = InHalf::Never;
  // The attributes that it casts to its element type. It stays in f32 unless they fit 16 bits.
  Strings cast_attrs;

  ChannelsLast channels_last = ChannelsLast::Never;
  // Makes `attrs` speak of NHWC operands, or declines. A result of fewer than four dims must stay as it was.
  // Null if no attribute names a dim; ir/ops/channels_last.h has the usual ones.
  bool (*to_channels_last)(const Signature&, Attrs& attrs) = nullptr;

  FusesAs fuses_as = FusesAs::Nothing;
  // If a fused op can apply it to its sums: as which activation.
  std::optional<FusedActivation> (*activation)(const Attrs&) = nullptr;
  // If it only reorders or cuts the first dims of operand 0: how many. An epilogue can pass it.
  int (*leading_dims_moved)(const Signature&) = nullptr;

  // With kUpdatesFirstOperand: so many of the first results each update their operand.
  int updated_operands = 1;
  // An operand whose memory its kernels can write result 0 over, beyond what the traits say.
  std::optional<int> (*overwrites)(const Signature&) = nullptr;
  // The operands that can be made in place inside the result, in the program of `rank`.
  std::vector<Nest> (*nests)(const Signature&, int rank) = nullptr;

  // Two for each multiply-add. Null if the rule shows them, or if there is about one for each element.
  double (*flops)(const Signature&, const LocalShapes&) = nullptr;

  // For random data: what the integers of an operand must stay below, if its name does not tell.
  std::optional<int64_t> (*index_limit)(const Signature&, int operand) = nullptr;
  // For random weights: how many elements of a static operand each element of the result sums, or else 0.
  int64_t (*fan_in)(const Signature&, int operand) = nullptr;

  // Uses of the op, which the generic tests run under random shardings and docs/ops.md shows: operand types
  // and attributes as in the text form, as in "f32[$a, $k], f32[$k, $b] {transpose_y = false}". Each $name
  // becomes a random size from 1 to 9, in attributes too. Values are in [-2, 2], or [-9, 9] for integers,
  // unless a range follows the type: "i64[$n] in 0..$v" is 0 to v - 1, and "f32[$n] in 1..3".
  Strings examples;

  bool has(OpTrait trait) const { return (traits & trait) != 0; }
  bool is_structural() const { return kind != OpKind::Compute; }
  const AttrDef* find_attr(std::string_view name) const;
};

const OpDef* find_op(std::string_view name);
// Sorted by name.
const std::vector<OpDef>& all_ops();

// `value` as `attr` holds it: 2 for 2.0, [1] for 1, "f32" for "float32". Fails if it is of another kind.
Attribute coerce(const AttrDef& attr, const Attribute& value);
// The attribute that the elements of `tensor` stand for.
Attribute attribute_from(const AttrDef& attr, const Tensor& tensor);
// Runs `def->infer`, after the checks that all ops share, and carries sequence offsets over.
std::vector<Type> infer_results(const Signature& op);

}  // namespace pirogue
