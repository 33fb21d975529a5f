// Paddle 1's ops on sequences. Offsets are part of a specialized type, so most are a constant list of rows.

#include "ir/ops/lod.h"

#include <algorithm>
#include <cmath>

#include "ir/gradients/gradients.h"
#include "ir/ops/formula.h"
#include "ir/ops/limits.h"

namespace pirogue {
namespace {

// Rows of one operand, in sequences.
struct RowList {
  void add(int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) rows.push_back(row);
  }
  void end_sequence() { offsets.push_back(std::ssize(rows)); }

  Ints rows;
  Ints offsets = {0};
};

Term with_offsets(Term x, const Lod& lod) {
  return lod.empty() || lod.back().size() < 2 ? x : x.op("lod_reset", {{"target_lod", lod.back()}});
}

Term rows_listed(Term x, const Ints& rows) { return x.with("gather", {integer_list(x, rows)}); }

const Type& rows_operand(const Signature& op, int operand) {
  require_dense(op);
  if (op.operand(operand).rank() == 0) fail("{} has no rows", to_string(op.operand(operand)));
  if (op.operand(operand).lod.size() > 1 && op.def->name != "sequence_expand")
    fail("sequences of sequences are unsupported");
  return op.operand(operand);
}

Type with_rows(Type type, const std::optional<RowList>& list) {
  type.shape[0] = list ? std::ssize(list->rows) : kDynamic;
  type.lod = list && list->offsets.size() > 1 ? Lod{list->offsets} : Lod{};
  return type;
}

Types infer_lod_reset(const Signature& op) {
  require_dense(op);
  Type result = op.operand(0);
  wrap_axis(0, result.rank());
  result.lod = op.has(1)                     ? op.operand(1).lod
               : op.is_runtime("target_lod") ? Lod{}
                                             : Lod{op.attrs.ints("target_lod")};
  if (result.lod.empty() || result.shape[0] == kDynamic) {
    // Offsets that only the run will show cannot be part of a static type.
    result.shape[0] = kDynamic;
    result.lod.clear();
    return {result};
  }
  const Ints& offsets = result.lod.back();
  if (offsets.size() < 2 || offsets[0] != 0 || offsets.back() != result.shape[0] ||
      !std::ranges::is_sorted(offsets))
    fail("the offsets {} do not fit {}", list_string(offsets), to_string(op.operand(0)));
  return {result};
}

// An op that only picks rows of operand 0. Its function gives nothing while some offsets are unknown.
using RowPicker = std::optional<RowList> (*)(const Signature&);

template <RowPicker kPick>
Types infer_picked(const Signature& op) {
  return {with_rows(rows_operand(op, 0), kPick(op))};
}

template <RowPicker kPick>
Term picked_of(const Terms& x, const Signature& op) {
  const std::optional<RowList> list = kPick(op);
  if (!list) fail("its operands need sequence offsets");
  return with_offsets(
      rows_listed(op.def->operands[0].ends_with('*') ? of_all("concat", x) : x[0], list->rows),
      {list->offsets});
}

std::optional<RowList> repeated_sequences(const Signature& op) {
  const Type &x = op.operand(0), &y = rows_operand(op, 1);
  if (y.lod.empty() || x.shape[0] == kDynamic) return std::nullopt;
  const bool by_rows = !op.attrs.has("ref_level");
  const Ints& counts =
      y.lod[wrap_axis(by_rows ? 0 : op.attrs.integer("ref_level"), static_cast<int>(y.lod.size()))];
  const Ints own = by_rows || x.lod.empty() ? Ints{} : x.lod.back();
  merge_dims(own.empty() ? x.shape[0] : std::ssize(own) - 1, std::ssize(counts) - 1,
             "the numbers of x's items and of y's sequences");
  RowList list;
  for (int64_t item = 0; item + 1 < std::ssize(counts); ++item) {
    for (int64_t copy = counts[item]; copy < counts[item + 1]; ++copy) {
      own.empty() ? list.add(item, item + 1) : list.add(own[item], own[item + 1]);
      if (!own.empty()) list.end_sequence();
    }
    if (by_rows) list.end_sequence();
  }
  return list;
}

std::optional<RowList> reversed_sequences(const Signature& op) {
  if (op.operand(0).lod.empty()) return std::nullopt;
  RowList list{.offsets = offsets_of(op, 0)};
  list.add(0, op.operand(0).shape[0]);
  for (size_t i = 1; i < list.offsets.size(); ++i)
    std::reverse(list.rows.begin() + list.offsets[i - 1], list.rows.begin() + list.offsets[i]);
  return list;
}

std::optional<RowList> joined_sequences(const Signature& op) {
  for (int i = 0; i < op.operand_count(); ++i) {
    require_same_dtype(op, 0, i);
    if (!compatible(without_dim(rows_operand(op, i).shape, 0), without_dim(op.operand(0).shape, 0)))
      fail("the rows of its operands differ");
    if (op.operand(i).lod.empty()) return std::nullopt;
    merge_dims(sequence_count(op.operand(0)), sequence_count(op.operand(i)), "the numbers of sequences");
  }
  RowList list;
  for (int64_t sequence = 0; sequence < sequence_count(op.operand(0)); ++sequence) {
    for (int64_t i = 0, first = 0; i < op.operand_count();
         first += op.operand(static_cast<int>(i++)).shape[0]) {
      const Ints& offsets = offsets_of(op, static_cast<int>(i));
      list.add(first + offsets[sequence], first + offsets[sequence + 1]);
    }
    list.end_sequence();
  }
  return list;
}

int64_t longest_of(const Ints& offsets) {
  int64_t longest = 0;
  for (size_t i = 1; i < offsets.size(); ++i) longest = std::max(longest, offsets[i] - offsets[i - 1]);
  return longest;
}

// [sequences, length, ...], with `filler` after each one's end.
Term as_batch(Term x, Term filler, const Ints& offsets, int64_t length) {
  Ints rows;
  for (size_t i = 1; i < offsets.size(); ++i) {
    for (int64_t row = offsets[i - 1]; row < offsets[i - 1] + length; ++row)
      rows.push_back(row < offsets[i] ? row : offsets.back());
  }
  Shape shape = x.shape();
  shape[0] = 1;
  const Term listed = rows_listed(of_all("concat", {x, filler.expanded(shape)}), rows);
  shape[0] = length;
  shape.insert(shape.begin(), std::ssize(offsets) - 1);
  return listed.reshaped(shape);
}

Types infer_sequence_pad(const Signature& op) {
  const Type& x = rows_operand(op, 0);
  require_same_dtype(op, 0, 1);
  if (op.operand(1).size() != 1 && !compatible(op.operand(1).shape, without_dim(x.shape, 0)))
    fail("pad_value must be one number, or one row");
  const int64_t asked = bounded_integer(op, "padded_length", -1),
                longest = x.lod.empty() ? kDynamic : longest_of(x.lod.back());
  if (asked >= 0 && longest > asked)
    fail("a sequence of {} does not fit a padded_length of {}", longest, asked);
  Shape shape = x.shape;
  shape[0] = asked >= 0 ? asked : longest;
  shape.insert(shape.begin(), sequence_count(x));
  return {{x.dtype, shape}, {DType::I64, {shape[0]}}};
}

Terms sequence_pad_of(const Terms& x, const Signature& op) {
  const Term offsets = integer_list(x[0], offsets_of(op, 0));
  const int64_t count = op.result().shape[0];
  return {as_batch(x[0], op.operand(1).size() == 1 ? x[1].reshaped({}) : x[1], offsets_of(op, 0),
                   op.result().shape[1]),
          offsets.sliced(0, 1, count + 1) - offsets.sliced(0, 0, count)};
}

Types infer_sequence_softmax(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  const Type& x = rows_operand(op, 0);
  if (!compatible(element_count(without_dim(x.shape, 0)), 1))
    fail("a row of {} must be one number", to_string(x));
  return {x};
}

Term sequence_softmax_of(const Terms& x, const Signature& op) {
  const Ints& offsets = offsets_of(op, 0);
  const int64_t length = longest_of(offsets), count = std::ssize(offsets) - 1;
  RowList list;
  for (int64_t i = 0; i < count; ++i) list.add(i * length, i * length + offsets[i + 1] - offsets[i]);
  const Term shares =
      as_batch(x[0].reshaped({offsets.back()}), x[0].scalar(-INFINITY), offsets, length).op("softmax");
  return with_offsets(rows_listed(shares.reshaped({count * length}), list.rows).reshaped(x[0].shape()),
                      {offsets});
}

Types infer_sequence_reshape(const Signature& op) {
  require_rank(op, 0, 2);
  Type result = rows_operand(op, 0);
  const int64_t width = bounded_integer(op, "new_dim", 1), old_width = result.shape[1];
  for (Ints& offsets : result.lod) {
    for (int64_t& offset : offsets) {
      if (offset * old_width % width != 0)
        fail("a sequence of {} cannot be cut into rows of {}", to_string(op.operand(0)), width);
      offset = offset * old_width / width;
    }
  }
  result.shape = {result.lod.empty() ? kDynamic : result.lod.back().back(), width};
  return {result};
}

Term sequence_reshape_of(const Terms& x, const Signature& op) {
  offsets_of(op, 0);
  return with_offsets(x[0].reshaped(op.result().shape), op.result().lod);
}

Types infer_sequence_conv(const Signature& op) {
  require_like_floats(op);
  for (const int operand : {0, 1}) require_rank(op, operand, 2);
  Type result = rows_operand(op, 0);
  bounded_integer(op, "context_start", std::numeric_limits<int32_t>::min());
  merge_dims(scaled_dim(result.shape[1], bounded_integer(op, "context_length", 1)), op.operand(1).shape[0],
             "the numbers of a window's elements and of the filter's rows");
  result.shape[1] = op.operand(1).shape[1];
  return {result};
}

Term sequence_conv_of(const Terms& x, const Signature& op) {
  const Ints& offsets = offsets_of(op, 0);
  const int64_t start = op.attrs.integer("context_start"), length = op.attrs.integer("context_length");
  Ints rows;
  for (size_t i = 1; i < offsets.size(); ++i) {
    for (int64_t row = offsets[i - 1]; row < offsets[i]; ++row) {
      for (int64_t read = row + start; read < row + start + length; ++read)
        rows.push_back(read >= offsets[i - 1] && read < offsets[i] ? read : offsets.back());
    }
  }
  return with_offsets(rows_listed(padded(x[0], 0, 0, 1), rows)
                          .reshaped({offsets.back(), x[1].shape()[0]})
                          .with("matmul", {x[1]}),
                      {offsets});
}

Attrs windows_of(const Signature& op) {
  return {{"kernel_sizes", op.attrs.at("kernels")},
          {"strides", op.attrs.at("strides")},
          {"paddings", op.attrs.at("paddings")},
          {"dilations", Ints{1, 1}}};
}

Types infer_im2sequence(const Signature& op) {
  const Type windows = infer_results({find_op("unfold"), windows_of(op), op.operands})[0];
  Type result{windows.dtype, {scaled_dim(windows.shape[0], windows.shape[2]), windows.shape[1]}};
  if (result.shape[0] > 0) {
    if (windows.shape[0] > kLargestTable) fail("its batch is too large");
    result.lod = {{0}};
    for (int64_t image = 1; image <= windows.shape[0]; ++image)
      result.lod[0].push_back(image * windows.shape[2]);
  }
  return {result};
}

Term im2sequence_of(const Terms& x, const Signature& op) {
  return with_offsets(x[0].op("unfold", windows_of(op)).transposed({0, 2, 1}).reshaped(op.result().shape),
                      op.result().lod);
}

Types infer_sequence_unpad(const Signature& op) {
  require_dense(op);
  require_domain(op, 1, Domain::Index);
  Shape shape = op.operand(0).shape;
  if (shape.size() < 2) fail("it takes a batch of padded sequences, not {}", to_string(op.operand(0)));
  require_count(op, 1, shape[0], "length");
  shape[1] = kDynamic;
  if (shape.size() == 2) shape.push_back(1);
  return {{op.operand(0).dtype, without_dim(shape, 0)}};
}

Types infer_fewer_tokens(const Signature& op) {
  require_domain(op, 0, Domain::Index);
  require_rank(op, 0, 2);
  merge_dims(rows_operand(op, 0).shape[1], 1, "the width of x and that of a token");
  return {{op.operand(0).dtype, {kDynamic, 1}}};
}

Types infer_sequence_gru(const Signature& op) {
  require_like_floats(op);
  for (const int operand : {0, 2}) require_rank(op, operand, 2);
  Type result = rows_operand(op, 0);
  const int64_t hidden = op.operand(2).shape[0], gates = scaled_dim(hidden, 3);
  merge_dims(merge_dims(result.shape[1], op.operand(2).shape[1], "the widths of the input and the weight"),
             gates, "that width and three times the weight's rows");
  if (op.has(1)) require_count(op, 1, scaled_dim(sequence_count(result), hidden), "h0");
  if (op.has(3)) require_count(op, 3, gates, "the bias");
  for (const char* name : {"activation", "gate_activation"}) {
    const std::string& kind = op.attrs.string(name);
    if (kind != "sigmoid" && kind != "tanh" && kind != "relu" && kind != "identity")
      fail("there is no {} '{}'", name, kind);
  }
  result.shape[1] = hidden;
  return {result};
}

Types infer_crf_decoding(const Signature& op) {
  require_like_floats(op, 2);
  require_rank(op, 0, op.has(2) ? 3 : 2);
  require_rank(op, 1, 2);
  const Type& emission = rows_operand(op, 0);
  const int64_t tags = merge_dims(emission.shape.back(), op.operand(1).shape[1],
                                  "the tags of the emissions and the transitions");
  merge_dims(op.operand(1).shape[0], scaled_dim(tags, 1, 2),
             "the rows of the transitions and two more than the tags");
  if (tags == 0) fail("it needs a tag");
  if (!op.has(2)) return {{DType::I64, {emission.shape[0], 1}, ValueKind::Dense, emission.lod}};
  require_domain(op, 2, Domain::Index);
  require_count(op, 2, emission.shape[0], "length");
  return {{DType::I64, {emission.shape[0], emission.shape[1]}}};
}

OpDef& add_sequence_op(OpDefs& ops, const char* name, const char* summary, Strings operands,
                       std::vector<AttrDef> attrs, Types (*infer)(const Signature&),
                       decltype(OpDef::expand) expand = nullptr) {
  return ops.emplace_back(OpDef{.name = name,
                                .summary = summary,
                                .operands = std::move(operands),
                                .attrs = std::move(attrs),
                                .traits = kNeedsLod | (expand == nullptr ? kRunsOnHost : 0U),
                                .infer = infer,
                                .expand = expand});
}

template <RowPicker kPick>
void add_picking_op(OpDefs& ops, const char* name, const char* summary, Strings operands,
                    std::vector<AttrDef> attrs = {}) {
  add_sequence_op(ops, name, summary, std::move(operands), std::move(attrs), infer_picked<kPick>,
                  by_formula<picked_of<kPick>>);
}

}  // namespace

const Ints& offsets_of(const Signature& op, int operand) {
  if (op.operand(operand).lod.empty()) fail("{} needs sequence offsets", to_string(op.operand(operand)));
  return op.operand(operand).lod.back();
}

int64_t sequence_count(const Type& type) {
  return type.lod.empty() ? kDynamic : std::ssize(type.lod.back()) - 1;
}

void declare_lod_ops(OpDefs& ops) {
  ops.push_back({
      .name = "lod_reset",
      .summary = "x with the sequence offsets of y, or else `target_lod`.",
      .operands = {"x", "y?"},
      .attrs = {{"target_lod", AttrKind::Ints, Ints{}}},
      .traits = kView | kNeedsLod,
      .infer = infer_lod_reset,
      .gradient = gradients::of_view,
  });
  add_picking_op<repeated_sequences>(
      ops, "sequence_expand",
      "Each sequence of x, or each row if it has none, as many times as the matching sequence of y is long.",
      {"x", "y"}, {{"ref_level", AttrKind::Int, -1}});
  add_picking_op<repeated_sequences>(
      ops, "sequence_expand_as", "Each row of x as a sequence as long as the matching one of y.", {"x", "y"});
  add_picking_op<reversed_sequences>(ops, "sequence_reverse", "Each sequence backward.", {"x"});
  add_picking_op<joined_sequences>(
      ops, "sequence_concat",
      "The first sequences of all the operands joined, then the second ones, and so on.", {"xs*"});
  add_sequence_op(ops, "sequence_pad",
                  "The sequences as a batch of one length, by default the longest, and their lengths.",
                  {"x", "pad_value"}, {{"padded_length", AttrKind::Int, -1}}, infer_sequence_pad,
                  by_formula<sequence_pad_of>);
  add_sequence_op(ops, "sequence_unpad", "The reverse of `sequence_pad`.", {"x", "length"}, {},
                  infer_sequence_unpad);
  add_sequence_op(ops, "sequence_softmax", "The softmax of each sequence of numbers.", {"x"}, {},
                  infer_sequence_softmax, by_formula<sequence_softmax_of>);
  add_sequence_op(ops, "sequence_reshape", "Each sequence cut into rows of `new_dim`.", {"x"},
                  {{"new_dim", AttrKind::Int}}, infer_sequence_reshape, by_formula<sequence_reshape_of>);
  add_sequence_op(ops, "sequence_conv",
                  "The filter times each row's window, which begins `context_start` rows on, and is zero "
                  "outside its sequence.",
                  {"x", "filter"}, {{"context_length", AttrKind::Int}, {"context_start", AttrKind::Int, 0}},
                  infer_sequence_conv, by_formula<sequence_conv_of>);
  add_sequence_op(ops, "im2sequence",
                  "The windows of each image, as `unfold` finds them, as a sequence of rows.", {"x"},
                  {{"kernels", AttrKind::Ints},
                   {"strides", AttrKind::Ints, Ints{1, 1}},
                   {"paddings", AttrKind::Ints, Ints{0, 0, 0, 0}}},
                  infer_im2sequence, by_formula<im2sequence_of>);
  add_sequence_op(ops, "sequence_erase", "The sequences without those tokens.", {"x"},
                  {{"tokens", AttrKind::Ints, Ints{}}}, infer_fewer_tokens);
  add_sequence_op(
      ops, "ctc_align",
      "The sequences without their repeats and then their blanks. If nothing is left of any, [[-1]].", {"x"},
      {{"blank", AttrKind::Int, 0}, {"merge_repeated", AttrKind::Bool, true}}, infer_fewer_tokens);
  add_sequence_op(ops, "gru",
                  "A GRU over the input's sequences, which are already projected onto the update gate, the "
                  "reset gate and the candidate. The weight holds the matrix of both gates, and then the "
                  "candidate's. With `origin_mode` the update gate weighs the old state.",
                  {"input", "h0?", "weight", "bias?"},
                  {{"activation", AttrKind::String, "tanh"},
                   {"gate_activation", AttrKind::String, "sigmoid"},
                   {"is_reverse", AttrKind::Bool, false},
                   {"origin_mode", AttrKind::Bool, false}},
                  infer_sequence_gru);
  add_sequence_op(ops, "crf_decoding",
                  "The best path of tags for each sequence, or with `length` for each row of a padded batch. "
                  "The first two rows of the transitions score the first and the last tag.",
                  {"emission", "transition", "length?"}, {}, infer_crf_decoding);
}

}  // namespace pirogue
