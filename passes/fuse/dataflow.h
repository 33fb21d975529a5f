#pragma once

// What the patterns of this folder that span several ops look up, and how they put a fused op in.

#include <map>

#include "ir/emitter.h"

namespace pirogue {

// Which op of a block makes each value, and which read it. The ops must stay where they are.
class Dataflow {
 public:
  Dataflow(const Module& module, const std::vector<Op>& ops, const std::vector<int>& uses);

  const Type& type(ValueId value) const { return module_.type(value); }
  int uses(ValueId value) const { return uses_[value]; }
  // The op of this block that makes `value`, if it is plain and has that name.
  const Op* maker(ValueId value, std::string_view name) const;
  // The value whose bytes `value` is a view of; itself if it is none.
  ValueId source(ValueId value) const;
  // The ops that read `value` or a view of it, once for each operand. Nothing if another block reads them.
  std::optional<std::vector<const Op*>> readers(ValueId value) const;

 private:
  const Module& module_;
  const std::vector<int>& uses_;
  std::unordered_map<ValueId, const Op*> makers_;
  std::unordered_map<ValueId, std::vector<const Op*>> readers_;
};

// Writes a block again. Values keep their ids, so what a Dataflow of the old ops says stays true.
class BlockWriter : public Emitter {
 public:
  using Emitter::Emitter;

  // Appends an op that gives `results`, which other ops gave before.
  void define(const Values& results, std::string_view name, Values operands, Attrs attrs = {});
  // kNoValue stays so. A value is cast once.
  ValueId as_f32(ValueId value);

 private:
  std::map<ValueId, ValueId> widened_;
};

// Calls `rewrite` with the old ops of each block, which writes the new ones. Then drops dead ops.
using BlockRewrite =
    std::function<void(const std::vector<Op>& ops, const Dataflow& flow, BlockWriter& writer)>;
void rewrite_blocks(Module& module, const BlockRewrite& rewrite);

}  // namespace pirogue
