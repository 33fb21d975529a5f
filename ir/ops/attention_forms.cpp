#include "ir/ops/attention_forms.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <tuple>

#include "ir/ops/support.h"
#include "ir/term.h"

namespace pirogue {
namespace {

double scale_of(const Signature& op) {
  const double given = op.attrs.number("scale");
  return given != 0 ? given : 1 / std::sqrt(static_cast<double>(op.operand(0).shape.back()));
}

// So that a query which sees no key gets weights of 0, and not NaN.
Term at_least_lowest(Term x) {
  return x.with("maximum", {x.scalar(x.dtype() == DType::F64 ? -DBL_MAX : -FLT_MAX)});
}

// The heads that share a key head become a dim g of their own, unless there is one of each kind.
class HeadGroups {
 public:
  HeadGroups(int64_t heads, int64_t key_heads) : key_heads_(key_heads), is_grouped_(heads != key_heads) {}

  // Of a tensor whose last dim but one has the heads.
  Term grouped(Term x) const {
    Shape shape = x.shape();
    shape.end()[-2] /= key_heads_;
    shape.insert(shape.end() - 2, key_heads_);
    return is_grouped_ ? x.reshaped(shape) : x;
  }

  // From [batch, block, queries, heads, 1] to a dim for each of "bchgqk"; the block may be missing.
  Term beside_scores(Term x) const {
    const Term numbers = grouped(x);
    Ints order = dims_from(0, numbers.rank());
    std::rotate(order.begin() + x.rank() - 3, order.begin() + x.rank() - 2, order.end() - 1);
    return numbers.transposed(order);
  }

  // The same for [batch, block, queries, keys].
  Term mask_beside_scores(Term mask) const {
    Shape shape = mask.shape();
    shape.insert(shape.end() - 2, is_grouped_ ? 2 : 1, 1);
    return mask.reshaped(shape);
  }

  // The letter c, for blocks, counts only if y has such a dim.
  Term product(std::string equation, Term x, Term y, bool has_blocks) const {
    if (!is_grouped_) std::erase(equation, 'g');
    if (!has_blocks) std::erase(equation, 'c');
    return x.with("einsum", {y}, {{"equation", equation}});
  }

 private:
  int64_t key_heads_;
  bool is_grouped_;
};

// From how many keys each query sees, whether it sees each of `keys`.
Term mask_of(Term seen, int64_t keys) {
  return less(seen.counting(keys), seen.op("unsqueeze", {{"axis", -1}}));
}

// What `attention_part` gives: a result, and the logarithm of the total by which it was normalised.
struct Part {
  Term result;
  Term log_total;

  Part merged(const Part& other) const {
    const Term peak = at_least_lowest(log_total.with("maximum", {other.log_total}));
    const Term total = peak + ((log_total - peak).op("exp") + (other.log_total - peak).op("exp")).op("log");
    const auto share = [floor = at_least_lowest(total)](const Part& part) {
      return part.result * (part.log_total - floor).op("exp");
    };
    return {share(*this) + share(other), total};
  }
};

class Attention {
 public:
  Attention(Emitter& emitter, const Signature& op, const Values& operands)
      : op_(op),
        given_(terms_of(emitter, operands)),
        heads_(op.operand(0).shape[2], op.operand(1).shape[2]),
        queries_(op.operand(0).shape[1]),
        keys_(op.operand(1).shape[1]) {
    given_.resize(op.def->operands.size());
    const Term position = given_.back();
    first_ = position ? position.op("checked_position", {{"size", keys_}, {"rows", queries_}})
                      : Term(emitter, emitter.scalar(keys_ - queries_, DType::I64));
    first_ = first_.reshaped({element_count(first_.shape()), 1});
  }

  Term by_blocks(const std::vector<Range>& blocks) const {
    Ints starts, ends;
    for (const Range& block : blocks) {
      starts.push_back(block.begin);
      ends.push_back(block.end);
    }
    const Term offsets(first_.emitter(),
                       first_.emitter().constant(Tensor::of({std::ssize(blocks), 1}, starts)));
    const Part parts = part(in_blocks(q(), 1), k(), v(), in_blocks(seen(queries_), 1) - offsets, ends);
    if (blocks.size() == 1) return as_result(parts.result, 0);
    const Term weights = (parts.log_total - parts.log_total.reduced("max", {1})).op("exp");
    return as_result((parts.result * (weights / weights.reduced("sum", {1}))).reduced("sum", {1}), 0);
  }

  Term in_ring(int64_t blocks) const { return as_result(ring(blocks, true).result, 0); }

  // The weights are computed again, so that only one layer's are held at a time.
  Terms gradients() const {
    const Term queries = heads_.grouped(q().widened());
    Term scores = heads_.product("bqhgd,bkhd->bhgqk", queries, k().widened(), false) * scale_of(op_);
    if (op_.attrs.flag("causal") || given_.back())
      scores = scores + where(heads_.mask_beside_scores(mask_of(seen(queries_), keys_)), scores.scalar(0),
                              scores.scalar(-INFINITY));
    const Terms found = gradients_from(scores.op("softmax"), {queries, k().widened(), v().widened()}, dy(),
                                       heads_.beside_scores(dy_times_y()));
    return {as_result(found[0], 0), as_result(found[1], 1), as_result(found[2], 2)};
  }

  // The keys go round once for the totals. Then they and the values do, and the gradients of each block go
  // home.
  Terms gradients_in_ring(int64_t blocks) const {
    const Term log_total = heads_.beside_scores(at_least_lowest(ring(blocks, false).log_total));
    const Term queries = heads_.grouped(in_blocks(q(), blocks).widened());
    const Term of_result = in_blocks(dy(), blocks),
               mean = heads_.beside_scores(in_blocks(dy_times_y(), blocks));
    const Term all_keys = padded(k(), blocks), all_values = padded(v(), blocks);
    const int64_t each = all_keys.shape()[1] / blocks;
    Terms sums;
    for (int64_t step = 0; step < blocks; ++step) {
      const Term keys = in_blocks(passed_on(all_keys, step * each), blocks).widened();
      const Term values = in_blocks(passed_on(all_values, step * each), blocks).widened();
      const Term scores = heads_.product("bcqhgd,bckhd->bchgqk", queries, keys, true) * scale_of(op_);
      const Term mask = heads_.mask_beside_scores(mask_of(seen_in_step(blocks, step), each));
      Terms found = gradients_from(where(mask, (scores - log_total).op("exp")), {queries, keys, values},
                                   of_result, mean);
      for (const int i : {1, 2}) found[i] = passed_on(found[i].reshaped(all_keys.shape()), -step * each);
      for (size_t i = 0; i < sums.size(); ++i) found[i] = sums[i] + found[i];
      sums = found;
    }
    return {as_result(sums[0], 0), as_result(sums[1], 1), as_result(sums[2], 2)};
  }

 private:
  Term q() const { return given_[0]; }
  Term k() const { return given_[1]; }
  Term v() const { return given_[2]; }
  Term dy() const { return given_[4].widened(); }
  Term dy_times_y() const { return (dy() * given_[3].widened()).reduced("sum", {-1}); }

  // By text and query, how many keys it sees. Queries beyond the op's own are padding.
  Term seen(int64_t queries) const {
    const Term all = first_ + static_cast<double>(queries_);
    return op_.attrs.flag("causal") ? (first_ + first_.counting(queries) + 1).with("minimum", {all})
                                    : all.expanded({first_.shape()[0], queries});
  }

  // In step s, block c of the queries meets block c - s of the keys.
  Term seen_in_step(int64_t blocks, int64_t step) const {
    Ints starts;
    for (int64_t block = 0; block < blocks; ++block)
      starts.push_back((block - step + blocks) % blocks * ((keys_ + blocks - 1) / blocks));
    const Term offsets(first_.emitter(), first_.emitter().constant(Tensor::of({blocks, 1}, starts)));
    return in_blocks(seen((queries_ + blocks - 1) / blocks * blocks), blocks) - offsets;
  }

  static Term with_margins(Term x, int64_t before, int64_t after) {
    Ints paddings(2 * static_cast<size_t>(x.rank()));
    std::tie(paddings[2], paddings[3]) = std::pair(before, after);
    return before == 0 && after == 0 ? x : x.op("pad", {{"paddings", paddings}});
  }

  static Term padded(Term x, int64_t blocks) {
    return with_margins(x, 0, (blocks - x.shape()[1] % blocks) % blocks);
  }

  static Term in_blocks(Term x, int64_t blocks) {
    x = padded(x, blocks);
    Shape shape = x.shape();
    shape[1] /= blocks;
    shape.insert(shape.begin() + 1, blocks);
    return x.reshaped(shape);
  }

  // Where no query sees a later block than its own, none wraps round.
  Term passed_on(Term x, int64_t shift) const {
    if (shift == 0 || (op_.attrs.flag("causal") && queries_ == keys_)) return with_margins(x, shift, -shift);
    return x.op("roll", {{"shifts", shift}, {"axis", 1}});
  }

  Part part(Term queries, Term keys, Term values, Term counts, const Ints& ends) const {
    const Terms made = terms_of(
        keys.emitter(), keys.emitter().emit_all("attention_part", ids_of({queries, keys, values, counts}),
                                                {{"ends", ends}, {"scale", scale_of(op_)}}));
    return {made[0], made[1]};
  }

  Part ring(int64_t blocks, bool with_values) const {
    const Term queries = in_blocks(q(), blocks), all_keys = padded(k(), blocks),
               all_values = padded(v(), blocks);
    const int64_t each = all_keys.shape()[1] / blocks;
    Ints ends;
    for (int64_t block = 1; block <= blocks; ++block) ends.push_back(block * each);
    Part so_far;
    for (int64_t step = 0; step < blocks; ++step) {
      const Term keys = passed_on(all_keys, step * each);
      const Part next = part(queries, keys, with_values ? passed_on(all_values, step * each) : keys,
                             seen_in_step(blocks, step), ends);
      so_far = step == 0 ? next : so_far.merged(next);
    }
    return so_far;
  }

  // `mean` is that of the weights' gradients, by the weights.
  Terms gradients_from(Term weights, const Terms& operands, Term of_result, Term mean) const {
    const auto product = [&](const char* equation, Term x, Term y) {
      return heads_.product(equation, x, y, of_result.rank() == 5);
    };
    const Term g = heads_.grouped(of_result);
    const Term of_scores = weights * (product("bcqhgd,bckhd->bchgqk", g, operands[2]) - mean) * scale_of(op_);
    return {product("bchgqk,bckhd->bcqhgd", of_scores, operands[1]),
            product("bchgqk,bcqhgd->bckhd", of_scores, operands[0]),
            product("bchgqk,bcqhgd->bckhd", weights, g)};
  }

  // With no blocks, groups or padding, and in its type.
  Term as_result(Term x, int index) const {
    Shape shape = op_.result(index).shape;
    const int64_t length = shape[1];
    shape[1] = element_count(x.shape()) / (shape[0] * shape[2] * shape[3]);
    return x.reshaped(shape).sliced(1, 0, length).cast(op_.result(index).dtype);
  }

  const Signature& op_;
  Terms given_;
  HeadGroups heads_;
  int64_t queries_;
  int64_t keys_;
  Term first_;  // by text, the place of the first query among the keys
};

// The operands are [batch, queries, heads, size], [batch, keys, key heads, size] and [batch or 1, queries].
Part attend_to_block(Term q, Term k, Term v, Term seen, double scale) {
  Shape totals = q.shape();
  totals.back() = 1;
  if (k.shape()[1] == 0) return {q.zeros(q.shape()), q.scalar(-INFINITY).expanded(totals)};
  const HeadGroups heads(q.shape()[2], k.shape()[2]);
  const Term mask = mask_of(seen, k.shape()[1]);
  const Term scores =
      where(heads.mask_beside_scores(mask),
            heads.product("bqhgd,bkhd->bhgqk", heads.grouped(q), k, false) * scale, q.scalar(-INFINITY));
  const Term peak = at_least_lowest(scores.reduced("max", {-1})), weights = (scores - peak).op("exp");
  const Term total = weights.reduced("sum", {-1});
  // A weight of 0 does not hide a NaN in a part of a cache that is not in use.
  const Term used = where(mask.reduced("any", {1}).reshaped({seen.shape()[0], k.shape()[1], 1, 1}), v);
  const Term result =
      heads.product("bhgqk,bkhd->bqhgd", weights / total.with("maximum", {total.scalar(1)}), used, false);
  Ints order = dims_from(0, scores.rank());
  std::rotate(order.begin() + 1, order.end() - 2, order.end() - 1);
  return {result.reshaped(q.shape()), (peak + total.op("log")).transposed(order).reshaped(totals)};
}

Values zeros_for_results(Emitter& emitter, const Signature& op) {
  Values zeros;
  for (const Type& type : op.results)
    zeros.push_back(emitter.emit("full", {}, {{"shape", type.shape}, {"value", 0}, {"dtype", type.dtype}}));
  return zeros;
}

}  // namespace

Values attend_by_blocks(Emitter& emitter, const Signature& op, const Values& operands,
                        const std::vector<Range>& blocks) {
  if (op.result().size() == 0) return zeros_for_results(emitter, op);
  return {Attention(emitter, op, operands).by_blocks(blocks).id()};
}

Values attend_in_ring(Emitter& emitter, const Signature& op, const Values& operands, int64_t blocks) {
  return {Attention(emitter, op, operands).in_ring(blocks).id()};
}

Values attention_gradients(Emitter& emitter, const Signature& op, const Values& operands) {
  if (op.result().size() == 0) return zeros_for_results(emitter, op);
  return ids_of(Attention(emitter, op, operands).gradients());
}

Values attention_gradients_in_ring(Emitter& emitter, const Signature& op, const Values& operands,
                                   int64_t blocks) {
  return ids_of(Attention(emitter, op, operands).gradients_in_ring(blocks));
}

Values expand_attention_part(Emitter& emitter, const Signature& op, const Values& operands) {
  if (op.result().size() == 0) return zeros_for_results(emitter, op);
  const Terms given = terms_of(emitter, operands);
  Terms results, totals;
  int64_t begin = 0;
  for (const int64_t end : op.attrs.ints("ends")) {
    const auto of_block = [block = std::ssize(results)](Term x) {
      return (x.shape()[1] == 1 ? x : x.sliced(1, block, block + 1)).op("squeeze", {{"axis", 1}});
    };
    const Part part =
        attend_to_block(of_block(given[0]).widened(), given[1].sliced(1, begin, end).widened(),
                        given[2].sliced(1, begin, end).widened(), of_block(given[3]), scale_of(op));
    results.push_back(part.result);
    totals.push_back(part.log_total);
    begin = end;
  }
  const auto stacked = [](const Terms& terms) {
    return terms.size() == 1 ? terms[0].op("unsqueeze", {{"axis", 1}})
                             : of_all("stack", terms, {{"axis", 1}});
  };
  return ids_of({stacked(results), stacked(totals)});
}

}  // namespace pirogue
