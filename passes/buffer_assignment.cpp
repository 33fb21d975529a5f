#include "passes/buffer_assignment.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/op_def.h"
#include "ir/support/alignment.h"
#include "passes/load_time.h"

namespace pirogue {
namespace {

constexpr int kNoBuffer = -1;

// Memory that one or more values lie in. Times count ops, those in regions too.
struct Buffer {
  Storage storage;
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
  const Block* block = nullptr;
  int merged_into = kNoBuffer;
  int64_t merged_at = 0;  // bytes into that buffer
  bool writable = false;
  bool computed = false;  // by an op that is not control flow
};

struct Place {
  int buffer = kNoBuffer;
  int64_t offset = 0;
};

// Best-fit allocation from a range that grows at its end.
class ArenaAllocator {
 public:
  int64_t take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    int64_t offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset = by_offset_.rbegin()->first;
      remove(offset);
    }
    end_ = offset + bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end())
      bytes += remove(after->first);
    if (const auto after = by_offset_.lower_bound(offset); after != by_offset_.begin()) {
      const auto [start, size] = *std::prev(after);
      if (start + size == offset) {
        offset = start;
        bytes += remove(start);
      }
    }
    insert(offset, bytes);
  }

  int64_t end() const { return end_; }

 private:
  void insert(int64_t offset, int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> by_offset_;  // the gaps
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

bool can_write_over(const Module& module, const Op& op, size_t result, size_t operand) {
  if (result > 0) return operand == result;
  if (op.def->has(kElementwise)) return true;
  if (op.def->has(kUpdatesFirstOperand)) return operand == 0;
  return op.def->overwrites != nullptr && op.def->overwrites(signature_of(module, op)) == operand;
}

class BufferAssigner {
 public:
  explicit BufferAssigner(const Module& module)
      : module_(module), at_load_(find_load_time_values(module)), places_(module.values.size()) {
    assignment_.values.resize(module.values.size());
    assignment_.is_free.resize(module.values.size());
  }

  BufferAssignment run(bool nests) {
    find_buffers(module_.body);
    keep_outputs_alive();
    for (const TimedOp& timed : computed_) {
      if (timed.op->is(OpKind::While)) {
        carry_in_place(timed);
        continue;
      }
      for (size_t result = 0;
           result < std::min<size_t>(timed.op->results.size(), timed.op->def->updated_operands); ++result)
        try_in_place(timed, result);
      if (nests) nest_operands(timed);
    }
    write_states_directly();
    write_outputs_directly();
    lay_out_arena();
    for (size_t id = 0; id < places_.size(); ++id) {
      if (places_[id].buffer == kNoBuffer) continue;
      assignment_.values[id] = buffer_of(static_cast<ValueId>(id)).storage;
      assignment_.values[id].offset += places_[id].offset;
    }
    return std::move(assignment_);
  }

 private:
  struct TimedOp {
    const Op* op;
    const Block* block;
    int time;
  };

  Buffer& buffer_of(ValueId id) {
    Place& place = places_[id];
    while (buffers_[place.buffer].merged_into != kNoBuffer)
      place = {buffers_[place.buffer].merged_into, place.offset + buffers_[place.buffer].merged_at};
    return buffers_[place.buffer];
  }

  void add_buffer(ValueId id, Storage storage, const Block& block) {
    const Type& type = module_.type(id);
    if (!type.is_static()) storage = {Storage::Kind::Dynamic, storage.index};
    places_[id] = {static_cast<int>(buffers_.size())};
    buffers_.push_back({.storage = storage,
                        .bytes = type.is_static() ? type.byte_size() : 0,
                        .first = time_,
                        .last = time_,
                        .block = &block,
                        .writable = storage.kind == Storage::Kind::Arena});
  }

  bool all_static(const Op& op) const { return op.attr_operands.empty() && has_static_types(op); }

  bool has_static_types(const Op& op) const {
    const auto is_static = [&](ValueId id) { return id == kNoValue || module_.type(id).is_static(); };
    return std::all_of(op.operands.begin(), op.operands.end(), is_static) &&
           std::all_of(op.results.begin(), op.results.end(), is_static);
  }

  std::optional<int64_t> view_offset(const Op& op) const {
    if ((!op.def->has(kView) && op.def->view_offset == nullptr) || !all_static(op)) return std::nullopt;
    return op.def->has(kView) ? 0 : op.def->view_offset(signature_of(module_, op));
  }

  void place_results(const Op& op, const Block& block) {
    if (!op.results.empty() && at_load_[op.results[0]]) {
      for (const ValueId result : op.results) {
        add_buffer(result, {Storage::Kind::Loaded, result}, block);
        assignment_.is_free[result] = true;
      }
    } else if (const std::optional<int64_t> offset = view_offset(op)) {
      const ValueId result = op.results[0];
      places_[result] = places_[op.operands[0]];
      places_[result].offset += *offset * static_cast<int64_t>(byte_size(module_.type(result).dtype));
      assignment_.is_free[result] = true;
    } else if (op.is(OpKind::Data)) {
      add_buffer(op.results[0], {Storage::Kind::Input, inputs_++}, block);
    } else if (op.is(OpKind::State)) {
      add_buffer(op.results[0], {Storage::Kind::State, static_cast<int>(states_.size())}, block);
      states_[op.attrs.string("name")] = op.results[0];
    } else {
      for (const ValueId result : op.results) {
        add_buffer(result, {Storage::Kind::Arena}, block);
        buffers_.back().computed = op.regions.empty();
      }
      // An update may learn only in the run where it writes.
      const bool is_fixed = op.def->has(kUpdatesFirstOperand) ? has_static_types(op) : all_static(op);
      if (!op.results.empty() && op.regions.empty() && is_fixed) computed_.push_back({&op, &block, time_});
    }
  }

  void find_buffers(const Block& block) {
    for (const ValueId argument : block.arguments) add_buffer(argument, {Storage::Kind::Arena}, block);
    for (const Op& op : block.ops) {
      ++time_;
      place_results(op, block);
      for (const Block& region : op.regions) find_buffers(region);
      if (op.is(OpKind::While)) computed_.push_back({&op, &block, time_});  // after the ops in it
      // What a region reads, and what it writes its results to, must outlast all of it.
      for (const Values& values : {values_read_by(op), op.results}) {
        for (const ValueId id : values) buffer_of(id).last = time_;
      }
    }
  }

  void keep_outputs_alive() {
    for (const Op& op : module_.body.ops) {
      if (!op.is(OpKind::Fetch) && !op.is(OpKind::SetState)) continue;
      buffer_of(op.operands[0]).last = time_ + 1;
      // A state that is about to be replaced is free to be overwritten.
      if (op.is(OpKind::SetState)) buffer_of(states_.at(op.attrs.string("name"))).writable = true;
    }
  }

  bool fills_its_buffer(ValueId id) {
    return module_.type(id).byte_size() == buffer_of(id).bytes && places_[id].offset == 0;
  }

  bool may_overwrite(const TimedOp& timed, ValueId result, size_t index) {
    const Op& op = *timed.op;
    const ValueId operand = op.operands[index];
    if (operand == kNoValue || !compatible(module_.type(operand), module_.type(result))) return false;
    const Buffer& buffer = buffer_of(operand);
    if (!buffer.writable || buffer.last != timed.time || buffer.block != timed.block ||
        !fills_its_buffer(operand))
      return false;
    for (size_t other = 0; other < op.operands.size(); ++other) {
      const ValueId id = op.operands[other];
      if (other == index || id == kNoValue || &buffer_of(id) != &buffer) continue;
      if (id != operand || !op.def->has(kElementwise)) return false;
    }
    return true;
  }

  void try_in_place(const TimedOp& timed, size_t index) {
    const Op& op = *timed.op;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (!can_write_over(module_, op, index, i) || !may_overwrite(timed, op.results[index], i)) continue;
      Buffer& result = buffer_of(op.results[index]);
      buffer_of(op.operands[i]).last = result.last;
      result.merged_into = places_[op.operands[i]].buffer;
      return;
    }
  }

  // A value that the body updates in place stays where it was before the loop, if it dies there. So an inner
  // loop does not copy it in each turn of the outer one.
  void carry_in_place(const TimedOp& timed) {
    const Op& loop = *timed.op;
    const Block& body = loop.regions[0];
    std::map<const Buffer*, int> reads;
    for (const ValueId id : values_read_by(loop)) ++reads[&buffer_of(id)];
    for (size_t i = 0; i < loop.results.size(); ++i) {
      const ValueId first = loop.operands[i + 1];
      const ValueId next = body.ops.back().operands[i + 1];
      if (!module_.type(first).is_static() || !module_.type(loop.results[i]).is_static()) continue;
      Buffer& given = buffer_of(first);
      Buffer& carried = buffer_of(body.arguments[i]);
      if (&buffer_of(next) != &carried || !fills_its_buffer(next) || !given.writable ||
          given.last != timed.time || given.block != timed.block || reads[&given] != 1 ||
          !fills_its_buffer(first))
        continue;
      Buffer& result = buffer_of(loop.results[i]);
      given.last = result.last;
      carried.merged_into = result.merged_into = places_[first].buffer;
    }
  }

  // The two then live as one buffer, which the operand no longer fills: nothing overwrites it in place.
  void nest_operands(const TimedOp& timed) {
    const Op& op = *timed.op;
    if (op.def->nests == nullptr) return;
    for (const Nest& nest : op.def->nests(signature_of(module_, op), module_.rank.value_or(0))) {
      const ValueId result = op.results[0];
      const ValueId operand = op.operands[nest.operand];
      Buffer& inner = buffer_of(operand);
      Buffer& outer = buffer_of(result);
      if (inner.storage.kind != Storage::Kind::Arena || !inner.computed || inner.block != timed.block ||
          &inner == &outer || !fills_its_buffer(operand))
        continue;
      outer.first = std::min(outer.first, inner.first);
      outer.last = std::max(outer.last, inner.last);
      inner.merged_into = places_[result].buffer;
      inner.merged_at = nest.offset * static_cast<int64_t>(byte_size(module_.type(result).dtype));
    }
  }

  // Whether the op that starts `next` may write it where `state` lies, though it reads the state: as when a
  // rank steps its part of a parameter, and the parts are then gathered.
  bool updates_part(const Buffer& state, const Buffer& next) {
    const auto timed = std::ranges::find(computed_, next.first, &TimedOp::time);
    if (timed == computed_.end() || !timed->op->def->has(kUpdatesFirstOperand)) return false;
    const Op& op = *timed->op;
    const auto is_in_state = [&](ValueId id) { return id != kNoValue && &buffer_of(id) == &state; };
    return is_in_state(op.operands[0]) && std::ranges::count_if(op.operands, is_in_state) == 1 &&
           &buffer_of(op.results[0]) == &next &&
           module_.type(op.operands[0]) == module_.type(op.results[0]) &&
           places_[op.operands[0]].offset == places_[op.results[0]].offset;
  }

  // A new value that is made once the old one is dead needs no copy at the end.
  void write_states_directly() {
    for (const Op* update : ops_of(module_, OpKind::SetState)) {
      Buffer& next = buffer_of(update->operands[0]);
      const Buffer& state = buffer_of(states_.at(update->attrs.string("name")));
      if (next.storage.kind != Storage::Kind::Arena || !next.computed ||
          !fills_its_buffer(update->operands[0]) || next.bytes != state.bytes)
        continue;
      if (state.last < next.first || (state.last == next.first && updates_part(state, next)))
        next.storage = state.storage;
    }
  }

  void write_outputs_directly() {
    int index = 0;
    for (const Op* fetch : ops_of(module_, OpKind::Fetch)) {
      Buffer& buffer = buffer_of(fetch->operands[0]);
      if (buffer.storage.kind == Storage::Kind::Arena && fills_its_buffer(fetch->operands[0])) {
        buffer.storage = {Storage::Kind::Output, index};
      }
      ++index;
    }
  }

  void lay_out_arena() {
    ArenaAllocator arena;
    std::multimap<int, const Buffer*> live;  // by their last time
    const auto padded = [](const Buffer& buffer) { return whole_cache_lines(buffer.bytes); };
    std::multimap<int, Buffer*> waiting;  // by their first time
    for (Buffer& buffer : buffers_) {
      if (buffer.storage.kind == Storage::Kind::Arena && buffer.merged_into == kNoBuffer && buffer.bytes > 0)
        waiting.emplace_hint(waiting.end(), buffer.first, &buffer);
    }
    for (const auto& entry : waiting) {
      Buffer& buffer = *entry.second;
      for (; !live.empty() && live.begin()->first < buffer.first; live.erase(live.begin())) {
        arena.give_back(live.begin()->second->storage.offset, padded(*live.begin()->second));
      }
      buffer.storage.offset = arena.take(padded(buffer));
      live.emplace(buffer.last, &buffer);
    }
    assignment_.arena_bytes = arena.end();
  }

  const Module& module_;
  std::vector<bool> at_load_;
  BufferAssignment assignment_;
  std::vector<Buffer> buffers_;
  std::vector<Place> places_;  // by value
  std::vector<TimedOp> computed_;
  std::map<std::string, ValueId> states_;
  int inputs_ = 0;
  int time_ = 0;
};

}  // namespace

BufferAssignment assign_buffers(const Module& module, bool nests) {
  return BufferAssigner(module).run(nests);
}

}  // namespace pirogue
