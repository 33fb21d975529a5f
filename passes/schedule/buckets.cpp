#include "passes/schedule/buckets.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "ir/term.h"
#include "passes/expansion.h"
#include "passes/load_time.h"
#include "passes/schedule/def_use.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

// A move of up to so many bytes on a rank waits for others, until they are enough for latency not to matter.
constexpr int64_t kSmallMove = 256 << 10;
constexpr int64_t kFullBucket = 1 << 20;

// Moves that split only dim 0, evenly and alike. Each tensor is seen as one row for each of `shards`.
struct Bucket {
  DType dtype;
  Sharding from;  // of two dims
  Sharding to;
  int64_t shards;
  std::vector<Op> moves;
  int64_t bytes = 0;
};

// A bias's gradient may have dims of 1 before its own.
size_t first_long_dim(const Shape& shape) {
  size_t dim = 0;
  while (dim + 1 < shape.size() && shape[dim] == 1) ++dim;
  return dim;
}

std::optional<Sharding> as_rows(Sharding sharding, const Shape& shape) {
  for (size_t dim = first_long_dim(shape); dim > 0 && sharding.dims[0].empty(); --dim)
    sharding.dims.erase(sharding.dims.begin());
  if (sharding.dims.size() + first_long_dim(shape) != shape.size()) return std::nullopt;

  if (!sharding.dims.empty() &&
      !std::all_of(sharding.dims.begin() + 1, sharding.dims.end(), std::mem_fn(&Axes::empty)))
    return std::nullopt;
  sharding.dims.resize(2);
  return sharding;
}

class MoveJoiner {
 public:
  explicit MoveJoiner(Module& module)
      : module_(module),
        stored_(find_stored_values(module)),
        for_states_(find_values_for_states(module)),
        ops_(std::exchange(module.body.ops, {})),
        emitter_(module, module.body) {}

  void run() {
    for (Op& op : ops_) add(std::move(op));
    flush();
  }

 private:
  void add(Op op) {
    const Values reads = values_read_by(op);
    if (std::ranges::any_of(reads, [&](ValueId id) { return late_.contains(id); })) {
      // Only work on weights is put off.
      if (!is_on_weights(op) || op.def->has(kHasEffect)) {
        flush();
      } else {
        late_.insert(op.results.begin(), op.results.end());
        return put_off_.push_back(std::move(op));
      }
    }
    Bucket* bucket = bucket_for(op);
    if (bucket == nullptr) return emitter_.keep(std::move(op));
    late_.insert(op.results[0]);
    bucket->moves.push_back(std::move(op));
    if (bucket->bytes >= kFullBucket) send_buckets();
  }

  bool is_on_weights(const Op& op) const {
    return !op.results.empty() && (for_states_[op.results[0]] || stored_[op.results[0]]);
  }

  Bucket* bucket_for(const Op& op) {
    if (!op.is(OpKind::Reshard) || !is_on_weights(op)) return nullptr;
    const Value &source = module_.value(op.operands[0]), &result = module_.value(op.results[0]);
    const std::optional<Sharding> from = as_rows(*source.sharding, source.type.shape),
                                  to = as_rows(*result.sharding, source.type.shape);
    if (!from || !to || !source.type.is_static() || !source.type.lod.empty() ||
        !same_mesh(from->mesh, to->mesh))
      return nullptr;
    const int before = shard_count(*from->mesh, from->dims[0]), after = shard_count(*to->mesh, to->dims[0]);
    const int64_t shards = std::lcm(before, after), bytes = source.type.byte_size() / std::min(before, after);
    const bool is_even = shards == 1 || source.type.shape[first_long_dim(source.type.shape)] % shards == 0;
    if (!is_even || bytes > (for_states_[op.results[0]] ? kSmallMove : kSmallWeight) ||
        !move_of(module_, op).communicates())
      return nullptr;
    auto bucket = std::ranges::find_if(buckets_, [&](const Bucket& one) {
      return one.dtype == source.type.dtype && one.from == *from && one.to == *to;
    });
    if (bucket == buckets_.end()) bucket = buckets_.insert(bucket, {source.type.dtype, *from, *to, shards});
    bucket->bytes += bytes;
    return &*bucket;
  }

  // What was put off may fill buckets in its turn, as steps do with the gathers after them.
  void flush() {
    while (!buckets_.empty()) send_buckets();
  }

  void send_buckets() {
    for (Bucket& bucket : std::exchange(buckets_, {})) {
      bucket.moves.size() == 1 ? emitter_.keep(std::move(bucket.moves[0])) : send(bucket);
    }
    late_.clear();
    for (Op& op : std::exchange(put_off_, {})) add(std::move(op));
  }

  void send(const Bucket& bucket) {
    const auto placed = [&](Term made, const Sharding& sharding) {
      module_.value(made.id()).sharding = sharding;
      module_.value(made.id()).derived = true;
      return made;
    };
    emitter_.set_location(bucket.moves[0].location);
    Terms rows;
    for (const Op& move : bucket.moves) {
      const Shape shape = {bucket.shards, module_.type(move.operands[0]).size() / bucket.shards};
      rows.push_back(placed(Term(emitter_, move.operands[0]).op("reshape", {{"shape", shape}}), bucket.from));
    }
    const Term joined = placed(of_all("concat", rows, {{"axis", 1}}), bucket.from);
    module_.rename(joined.id(), fmt::format("{}.and_{}_more", module_.value(bucket.moves[0].operands[0]).name,
                                            rows.size() - 1));
    const Term moved = placed(joined.op("reshard"), bucket.to);
    int64_t begin = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      const Term own = placed(moved.sliced(1, begin, begin + rows[i].shape()[1]), bucket.to);
      begin += rows[i].shape()[1];
      Op back = forwarding_op("reshape", own.id(), bucket.moves[i].results[0], bucket.moves[i].location);
      back.attrs = {{"shape", module_.type(back.results[0]).shape}};
      emitter_.check(back);
      emitter_.keep(std::move(back));
    }
  }

  Module& module_;
  std::vector<bool> stored_;
  std::vector<bool> for_states_;
  std::vector<Op> ops_;
  Emitter emitter_;
  std::vector<Bucket> buckets_;
  std::vector<Op> put_off_;
  std::set<ValueId> late_;  // the results of the moves in the buckets, and of the ops that are put off
};

}  // namespace

void join_small_moves(Module& module) { MoveJoiner(module).run(); }

}  // namespace pirogue
