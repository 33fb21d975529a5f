#pragma once

// What the rules of `translate-legacy` work with.

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/emitter.h"

namespace pirogue {

// A `legacy.*` op that is being translated. Its operands and results go by the names of their slots.
class LegacyOp {
 public:
  // `used` says, for each result, whether anything reads it.
  LegacyOp(Op& op, Emitter& emitter, std::vector<bool> used);

  Op& op() { return op_; }
  Emitter& emitter() { return emitter_; }
  const std::vector<bool>& used() const { return used_; }
  const Type& type(ValueId value) const { return emitter_.type(value); }
  int rank(ValueId value) const { return type(value).rank(); }
  ValueId emit(std::string_view name, Values operands, Attrs attrs = {}) {
    return emitter_.emit(name, std::move(operands), std::move(attrs));
  }

  Values inputs(std::string_view slot);
  ValueId optional_input(std::string_view slot);
  ValueId input(std::string_view slot);

  // An attribute counts as heeded once it is asked for. Null if the op lacks it.
  const Attribute* attr(std::string_view name);
  // Old files lack the attributes that were added after them, so these take the default.
  bool flag(std::string_view name, bool fallback);
  int64_t integer(std::string_view name, int64_t fallback);
  double number(std::string_view name, double fallback);
  std::string string(std::string_view name, std::string_view fallback);
  Ints ints(std::string_view name, Ints fallback = {});
  DType dtype(std::string_view name);
  // Of the Paddle that wrote it; see ir/paddle_releases.h.
  int64_t release() const { return release_; }

  int output_count(std::string_view slot) const;
  void give(std::string_view slot, const Values& values);
  void give(std::string_view slot, ValueId value) { give(slot, Values{value}); }
  // Hands `values` out to `slots`, such as "Out Indices", one each. A slot such as "Out*" takes as many as
  // the op lists there.
  void give_each(std::string_view slots, const Values& values);

  // The values that replace the results. Fails if an operand or an attribute that may matter was ignored, or
  // a result that is read was not given.
  Values finish();

 private:
  Op& op_;
  Emitter& emitter_;
  Strings input_slots_;
  Strings output_slots_;
  std::vector<bool> taken_;  // by operand
  std::vector<bool> used_;
  Values results_;
  std::set<std::string, std::less<>> heeded_;  // attributes
  int64_t release_;
};

// One of our ops, made from a legacy one. It starts with the attributes that the two have in common.
class Call {
 public:
  Call(LegacyOp& legacy, std::string_view name, Values operands);

  Call& set(std::string_view attr, Attribute value);
  Call& set_operand(std::string_view attr, ValueId value);
  // Takes `attr` from the first of `sources` that the legacy op has, as in "ShapeTensor|Shape|shape". Each is
  // an input slot, with one tensor or a list of single integers, or else an attribute.
  Call& take(std::string_view attr, std::string_view sources);

  // The value of the list `attr`, as an i64 vector, however it is given.
  ValueId list_operand(std::string_view attr);
  // Null if it is given only at run time.
  const Ints* known_list(std::string_view attr) const;

  Values emit_all();
  ValueId emit() { return emit_all()[0]; }

 private:
  LegacyOp& legacy_;
  Op op_;
};

// The parts of `text` between `separator`s.
std::vector<std::string_view> split_words(std::string_view text, char separator = ' ');

// Fails unless leaving out this attribute of a legacy op, which its translation has not read, changes
// nothing.
void require_harmless(std::string_view type, const std::string& name, const Attribute& value);

// By the legacy op's type, without "legacy.".
using Translations = std::map<std::string, std::function<void(LegacyOp&)>, std::less<>>;

void add_renames(Translations& translations);
void add_math_translations(Translations& translations);
void add_shape_translations(Translations& translations);
void add_layer_translations(Translations& translations);
void add_quantized_translations(Translations& translations);
void add_control_translations(Translations& translations);

// Drops the legacy ops, and the variables of loops and branches, on which no output depends.
void remove_dead_variables(Module& module);
// Makes one op of each pair of `conditional_block`s that are the two branches of a `cond`.
void pair_branches(Block& block);

}  // namespace pirogue
