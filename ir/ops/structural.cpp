// Inputs, outputs, state and control flow.

#include "ir/ops/support.h"
#include "ir/schedule.h"

namespace pirogue {
namespace {

Types no_results(const Signature&) { return {}; }

Types infer_assert(const Signature& op) {
  require_dense(op);
  require_dtype(op, 0, {DType::Bool});
  return {op.operand(0)};
}

}  // namespace

void declare_structural_ops(OpDefs& ops) {
  ops.push_back({
      .name = "data",
      .summary = "An input. A `flexible` one also takes sizes other than its declared ones, where the ops "
                 "allow; the types that are written for other values then bind nothing. One with a "
                 "`lod_level` is fed with that many levels of sequence offsets.",
      .attrs = {{"name", AttrKind::String},
                {"flexible", AttrKind::Bool, false},
                {"lod_level", AttrKind::Int, 0}},
      .kind = OpKind::Data,
  });
  ops.push_back({
      .name = "parameter",
      .summary = "A weight, found by its name.",
      .attrs = {{"name", AttrKind::String}},
      .kind = OpKind::Parameter,
  });
  ops.push_back({
      .name = "fetch",
      .summary = "An output.",
      .operands = {"x"},
      .attrs = {{"name", AttrKind::String}},
      .kind = OpKind::Fetch,
      .infer = no_results,
  });
  ops.push_back({
      .name = "state",
      .summary = "A value of fixed shape that stays on its ranks between the runs of a session. It starts as "
                 "zeros, or if it is "
                 "`initial` as the weight of its name. That weight, checkpoints and callers have its "
                 "elements under the "
                 "`outer_shape`, if there is one. A 16-bit precision converts a `cache`, and marks as one "
                 "each state that attention reads.",
      .attrs = {{"name", AttrKind::String},
                {"cache", AttrKind::Bool, false},
                {"initial", AttrKind::Bool, false},
                {"outer_shape", AttrKind::Ints, Ints{}}},
      .kind = OpKind::State,
  });
  ops.push_back({
      .name = "set_state",
      .summary = "Gives the state of that name its value for the next run.",
      .operands = {"x"},
      .attrs = {{"name", AttrKind::String}},
      .kind = OpKind::SetState,
      .infer = no_results,
  });
  ops.push_back({
      .name = "origin",
      .summary =
          "Ends a rank's saved program, and describes the global one: each input, state and output by a "
          "name and a type, and for each input the range that `--input random` draws from.",
      .attrs = {{"fingerprint", AttrKind::String},
                {"inputs", AttrKind::Strings},
                {"states", AttrKind::Strings},
                {"outputs", AttrKind::Strings},
                {"random_ranges", AttrKind::Ints}},
      .kind = OpKind::Origin,
      .infer = no_results,
  });
  ops.push_back({
      .name = "schedule",
      .summary = "Asks for [micro-batches, ZeRO and recomputation](scaling.md). The `order` is 1f1b or "
                 "gpipe. A program may have one.",
      .attrs = {{"micro_batches", AttrKind::Int, 1},
                {"order", AttrKind::String, "1f1b"},
                {"zero", AttrKind::Int, 0},
                {"recompute", AttrKind::Strings, Strings{}}},
      .kind = OpKind::Schedule,
      .infer =
          [](const Signature& op) {
            schedule_from(op.attrs);
            return Types{};
          },
  });
  ops.push_back({
      .name = "if",
      .summary = "Runs its `then` or its `else` region, and gives what that yields.",
      .operands = {"condition"},
      .kind = OpKind::If,
  });
  ops.push_back({
      .name = "while",
      .summary = "Runs its region while the condition holds. The region takes the carried values and yields "
                 "the next condition and their next values. The results are their last values.",
      .operands = {"condition", "carried*"},
      .kind = OpKind::While,
  });
  ops.push_back({
      .name = "assert",
      .summary = "Fails the run, with `message`, unless every element of the condition is true. It gives the "
                 "condition, and runs though nothing reads that.",
      .operands = {"condition"},
      .attrs = {{"message", AttrKind::String, ""}},
      .traits = kHasEffect | kRunsOnHost,
      .infer = infer_assert,
      .examples = {R"(bool[$a] in 1..2 {message = "x is positive"})"},
  });
  ops.push_back({
      .name = "yield",
      .summary = "Ends a region.",
      .operands = {"values*"},
      .kind = OpKind::Yield,
      .infer = no_results,
  });
}

}  // namespace pirogue
