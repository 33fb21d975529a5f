#pragma once

// What the reader of PIR JSON and the translator of legacy ops have in common. Both meet programs that are
// typed more loosely than ours.

#include <map>
#include <string>
#include <vector>

#include "ir/emitter.h"

namespace pirogue {

// Refuses a model for the ops in `counts`, all in one message. Does nothing if there are none.
void refuse_missing_ops(const Location& model, const std::map<std::string, int>& counts);

// One i64 vector from integer tensors of one element each, as Paddle passes a shape that is partly computed.
ValueId emit_integer_list(Emitter& emitter, const Values& items);

// `list[index]` of a tensor array. A negative index counts from the end.
ValueId emit_list_item(Emitter& emitter, ValueId list, ValueId index);

// Whether `value` is kNoValue, or the magic number that Paddle's exporter gives a variable that has no value
// yet.
bool is_undefined(const Emitter& emitter, ValueId value);
// Stands for a variable that has no value yet: zeros, with no elements along the dims that are not known.
ValueId emit_placeholder(Emitter& emitter, const Type& type);

// Gives a computed list of integers the length that its file declares, where inference left that open: the
// rank of whatever takes it as a shape depends on it. No other declared dim is trusted.
void adopt_list_length(Type& inferred, const Type& declared);

// A region before its `yield`. A branch that leaves a variable without a value yields kNoValue for it.
struct OpenRegion {
  Block block;
  Values yields;
};
// Takes the `yield` off a finished region.
OpenRegion reopen(Block region);

// Whether `op`, or an op in its regions, must run though nothing reads its results. A legacy op has the
// effect of ours of the same name.
bool has_effect(const Op& op);

// These make an `if` or a `while`, and return a value for each result that is `used`. Results that nothing
// needs are left out, so they may have any types. Where one side has [1] and the other [], both get one
// shape.
Values emit_if(Emitter& emitter, ValueId condition, OpenRegion then_branch, OpenRegion else_branch,
               const std::vector<bool>& used);
// `body` yields the next condition first. An initial value may be kNoValue if the body does not read it.
Values emit_while(Emitter& emitter, ValueId condition, Values initial, OpenRegion body,
                  const std::vector<bool>& used);

// `choices[index]`, for an `index` of one element that is known only at run time.
ValueId emit_choice(Emitter& emitter, ValueId index, const Values& choices);

}  // namespace pirogue
