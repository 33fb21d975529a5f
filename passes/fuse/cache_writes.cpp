#include <algorithm>
#include <set>
#include <utility>

#include "ir/ops/support.h"
#include "passes/fuse/dataflow.h"
#include "passes/fuse/decoder.h"
#include "passes/fuse/support.h"

namespace pirogue {
namespace {

// The ops that one fused_cache_write stands for. It goes right before the attention, where all that it reads
// exists.
struct CacheWrite {
  const Op* keys;
  const Op* values;
  const Op* turned_keys = nullptr;  // these two are both there, or neither is
  const Op* turned_queries = nullptr;
  std::vector<const Op*> stores;  // the set_state ops that read the caches, and must follow it
};

std::optional<CacheWrite> cache_write_of(const Op& attention, const Dataflow& flow) {
  CacheWrite write{flow.maker(attention.operands[1], "write_slice"),
                   flow.maker(attention.operands[2], "write_slice")};
  if (write.keys == nullptr || write.values == nullptr || write.keys == write.values ||
      write.keys->operands[2] != write.values->operands[2] ||
      flow.type(write.keys->operands[1]) != flow.type(write.values->operands[1]) ||
      accumulator_of(flow.type(attention.operands[1]).dtype) != DType::F32)
    return std::nullopt;
  for (const Op* one : {write.keys, write.values}) {
    const std::optional<std::vector<const Op*>> readers = flow.readers(one->results[0]);
    if (wrap_axis(one->attrs.integer("axis"), 4) != 1 || !readers) return std::nullopt;
    for (const Op* reader : *readers) {
      if (reader->is(OpKind::SetState) && reader->operands[0] == one->results[0])
        write.stores.push_back(reader);
    }
  }
  if (flow.uses(attention.operands[1]) + flow.uses(attention.operands[2]) != 2 + std::ssize(write.stores))
    return std::nullopt;
  const Op* keys = flow.maker(write.keys->operands[1], "fused_rotary");
  const Op* queries = flow.maker(attention.operands[0], "fused_rotary");
  if (keys != nullptr && queries != nullptr && flow.uses(attention.operands[0]) == 1 &&
      std::equal(keys->operands.begin() + 1, keys->operands.end(), queries->operands.begin() + 1) &&
      keys->attrs.flag("negates") == queries->attrs.flag("negates")) {
    write.turned_keys = keys;
    write.turned_queries = queries;
  }
  return write;
}

void emit_cache_write(const CacheWrite& write, BlockWriter& writer) {
  const Values& keys = write.keys->operands;
  Values operands = {keys[0], write.values->operands[0], keys[1], write.values->operands[1], keys[2]};
  Values results = {write.keys->results[0], write.values->results[0]};
  Attrs attrs;
  if (const Op* queries = write.turned_queries) {
    operands[2] = write.turned_keys->operands[0];
    operands.insert(operands.end(), queries->operands.begin(), queries->operands.end());
    results.push_back(queries->results[0]);
    attrs = queries->attrs;
  }
  writer.set_location(write.keys->location);
  writer.define(results, "fused_cache_write", operands, attrs);
  for (const Op* store : write.stores) writer.keep(*store);
}

}  // namespace

void fuse_cache_writes(Module& module) {
  const std::vector<bool> at_load = find_load_time_values(module);
  rewrite_blocks(module, [&](const std::vector<Op>& ops, const Dataflow& flow, BlockWriter& writer) {
    std::map<const Op*, CacheWrite> writes;  // by attention
    std::set<const Op*> replaced;
    for (const Op& op : ops) {
      if (!op.def->has(kReadsCache) || !is_plain(module, op) || at_load[op.operands[1]] ||
          at_load[op.operands[2]])
        continue;
      if (const std::optional<CacheWrite> write = cache_write_of(op, flow)) {
        replaced.insert({write->keys, write->values, write->turned_queries});
        replaced.insert(write->stores.begin(), write->stores.end());
        writes.emplace(&op, *write);
      }
    }
    for (const Op& op : ops) {
      if (writes.contains(&op)) emit_cache_write(writes.at(&op), writer);
      if (!replaced.contains(&op)) writer.keep(op);
    }
  });
}

void read_narrow_caches(Module& module) {
  bool attends = false;
  walk(std::as_const(module.body), [&](const Op& op) { attends |= op.def->has(kReadsCache); });
  if (!attends) return;
  rewrite_blocks(module, [&](const std::vector<Op>& ops, const Dataflow& flow, BlockWriter& writer) {
    for (Op op : ops) {
      const bool may_match =
          op.def->has(kReadsCache) && is_plain(module, op) && flow.type(op.results[0]).dtype == DType::F32;
      const Op* keys = may_match ? flow.maker(op.operands[1], "cast") : nullptr;
      const Op* values = may_match ? flow.maker(op.operands[2], "cast") : nullptr;
      const DType stored = keys != nullptr ? flow.type(keys->operands[0]).dtype : DType::F32;
      if (is_half(stored) && values != nullptr && flow.type(values->operands[0]).dtype == stored) {
        op.def = find_op(op.name = "fused_attention");
        op.operands[1] = keys->operands[0];
        op.operands[2] = values->operands[0];
      }
      writer.keep(std::move(op));
    }
  });
}

}  // namespace pirogue
