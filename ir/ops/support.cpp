#include "ir/ops/support.h"

#include "ir/ops/selection.h"

namespace pirogue {
namespace {

void require_constant(const Signature& op, std::string_view name) {
  if (op.is_runtime(name)) fail("{} must be constant", name);
}

void check_bounds(const Signature& op, std::string_view name, int64_t value, int64_t least) {
  if (value < least) fail("{} must be at least {}, but is {}", name, least, to_string(op.attrs.at(name)));
  if (value > std::numeric_limits<int32_t>::max())
    fail("{} is too large: {}", name, to_string(op.attrs.at(name)));
}

}  // namespace

void require_domain(const Signature& op, int operand, Domain domain) {
  using enum DType;
  if (op.operand(operand).kind != ValueKind::Dense) {
    fail("it takes dense tensors, not {}", to_string(op.operand(operand)));
  }
  switch (domain) {
    case Domain::Float:
      return require_float(op, operand);
    case Domain::Real:
      return require_dtype(op, operand, {F32, F64, F16, BF16, I64, I32, I16, I8, U8, Bool});
    case Domain::Integer:
      return require_dtype(op, operand, {I64, I32, I16, I8, U8, Bool});
    case Domain::Index:
      return require_dtype(op, operand, {I64, I32});
    case Domain::Any:
      return;
  }
}

void require_dense(const Signature& op) {
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.has(i)) require_domain(op, i, Domain::Any);
  }
}

void require_count(const Signature& op, int operand, int64_t count, std::string_view what) {
  if (compatible(op.operand(operand).size(), count)) return;
  fail("{} must have {} element{}, but is {}", what, count, count == 1 ? "" : "s",
       to_string(op.operand(operand)));
}

int64_t bounded_integer(const Signature& op, std::string_view name, int64_t least) {
  require_constant(op, name);
  const int64_t value = op.attrs.integer(name);
  check_bounds(op, name, value, least);
  return value;
}

const Ints& bounded_ints(const Signature& op, std::string_view name, int64_t least) {
  require_constant(op, name);
  const Ints& values = op.attrs.ints(name);
  for (const int64_t value : values) check_bounds(op, name, value, least);
  return values;
}

const Ints& bounded_pair(const Signature& op, std::string_view name, int64_t least) {
  require_length(op, name, 2);
  return bounded_ints(op, name, least);
}

int axis_of(const Signature& op, std::string_view name) {
  if (op.is_runtime(name)) fail("its {} must be constant", name);
  return wrap_axis(op.attrs.integer(name), std::max(op.operand(0).rank(), 1));
}

bool uses_stored_statistics(const Signature& op) {
  return op.attrs.flag("use_global_stats") ||
         (op.attrs.flag("is_test") && !op.attrs.flag("trainable_statistics"));
}

int channel_dim_of(const Signature& op) {
  const std::string& format = op.attrs.string("data_format");
  const int rank = op.operand(0).rank();
  if (rank == 0) fail("x must have a dim of channels, but is {}", to_string(op.operand(0)));
  for (const char* name : {"NCHW", "NC", "NCL", "NCDHW", "AnyLayout"}) {
    if (format == name) return std::min(1, rank - 1);
  }
  if (format == "NHWC" || format == "NLC" || format == "NDHWC") return rank - 1;
  fail("the data_format '{}' is neither NCHW nor NHWC", format);
}

Shape shape_from(const Ints& dims) {
  Shape shape;
  for (const int64_t dim : dims) {
    if (dim < 0 && dim != kUnknown) fail("the shape {} has a negative dim", list_string(dims));
    shape.push_back(dim == kUnknown ? kDynamic : dim);
  }
  return shape;
}

Ints dims_from(int first, int end) {
  Ints dims;
  for (int dim = first; dim < end; ++dim) dims.push_back(dim);
  return dims;
}

double elements_of(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 0));
  return elements;
}

std::optional<int64_t> unbroken_offset(const Type& part, const Shape& start, const Type& whole) {
  if (part.size() == 0 || part.dtype != whole.dtype) return std::nullopt;
  int64_t first = 0, last = 0;
  for (int dim = 0; dim < whole.rank(); ++dim) {
    first = first * whole.shape[dim] + start[dim];
    last = last * whole.shape[dim] + start[dim] + part.shape[dim] - 1;
  }
  return last - first + 1 == part.size() ? std::optional(first) : std::nullopt;
}

DType accumulator_of(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }

ValueId cast_to(Emitter& emitter, ValueId value, DType dtype) {
  return emitter.type(value).dtype == dtype ? value : emitter.emit("cast", {value}, {{"dtype", dtype}});
}

ValueId reshape_to(Emitter& emitter, ValueId value, const Shape& shape) {
  return emitter.type(value).shape == shape ? value : emitter.emit("reshape", {value}, {{"shape", shape}});
}

void mark_as_copying(Rule& rule, std::vector<int> operands) {
  rule.linear = {std::move(operands)};
  rule.only_moves_data = true;
}

void mark_as_multiplying(Rule& rule, const Signature& op, const std::vector<int>& operands) {
  if (op.result().dtype == DType::Bool) return;
  for (const int operand : operands) rule.linear.push_back({operand});
  rule.amplifies = !is_integer(op.result().dtype);
}

Reduction reduction_for(Reduction reduction, DType dtype) {
  if (dtype != DType::Bool) return reduction;
  const bool needs_all =
      reduction == Reduction::Min || reduction == Reduction::Prod || reduction == Reduction::And;
  return needs_all ? Reduction::And : Reduction::Or;
}

void mark_as_combining(Rule& rule, const Signature& op, Reduction reduction, std::vector<int> operands) {
  if (op.operand(0).dtype != op.result().dtype) return;
  rule.linear = {std::move(operands)};
  rule.linear_over = reduction_for(reduction, op.result().dtype);
}

std::vector<AttrDef> with_part_attrs(std::vector<AttrDef> attrs) {
  attrs.push_back({"part_offset", AttrKind::Int, 0});
  attrs.push_back({"global_size", AttrKind::Int, -1});
  return attrs;
}

void localize_part(Rule& rule, const Signature& op, int operand, int dim) {
  const int64_t offset = op.attrs.integer("part_offset");
  const int64_t given = op.attrs.integer("global_size");
  const int64_t held = op.operand(operand).shape[dim];
  rule.localize = [=](LocalOp& local) {
    const Range part = local.operand_boxes[operand][dim];
    if (part.size() == held) return;
    local.attrs.set("part_offset", offset + part.begin);
    local.attrs.set("global_size", given < 0 ? held : given);
  };
}

}  // namespace pirogue
