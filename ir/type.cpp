#include "ir/type.h"

#include <array>

#include "ir/support/error.h"

namespace pirogue {
namespace {

struct DTypeInfo {
  std::string_view name;
  std::string_view paddle_name;
  size_t bytes;
};

// In the order of DType.
constexpr std::array<DTypeInfo, 12> kDTypes = {{
    {"f32", "float32", 4},
    {"f64", "float64", 8},
    {"f16", "float16", 2},
    {"bf16", "bfloat16", 2},
    {"i64", "int64", 8},
    {"i32", "int32", 4},
    {"i16", "int16", 2},
    {"i8", "int8", 1},
    {"u8", "uint8", 1},
    {"bool", "bool", 1},
    {"c64", "complex64", 8},
    {"c128", "complex128", 16},
}};

// Small enough that a count of bytes, summed over many tensors, still fits in 63 bits.
constexpr int64_t kMaxElements = int64_t{1} << 48;

std::string bracketed(std::span<const int64_t> numbers, bool are_dims) {
  std::string text = "[";
  for (const int64_t number : numbers) {
    if (text.size() > 1) text += ", ";
    text += are_dims && number == kDynamic ? "?" : std::to_string(number);
  }
  return text + "]";
}

}  // namespace

size_t byte_size(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].bytes; }

std::string_view to_string(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }

std::optional<DType> find_dtype(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name || kDTypes[i].paddle_name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

bool is_float(DType dtype) { return dtype <= DType::BF16; }
bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
bool is_integer(DType dtype) { return dtype >= DType::I64 && dtype <= DType::U8; }
bool is_complex(DType dtype) { return dtype >= DType::C64; }

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;  // of the dims that are known and not zero, so that every stride fits too
  bool empty = false;
  bool dynamic = false;
  for (const int64_t dim : shape) {
    if (dim < kDynamic) fail("the shape {} has a negative dim", list_string(shape));
    empty |= dim == 0;
    dynamic |= dim == kDynamic;
    if (dim > 0 && (__builtin_mul_overflow(count, dim, &count) || count > kMaxElements)) {
      fail("the shape {} is too large: a tensor may have 2^48 elements", bracketed(shape, true));
    }
  }
  return empty ? 0 : dynamic ? kDynamic : count;
}

bool is_static(const Shape& shape) { return std::find(shape.begin(), shape.end(), kDynamic) == shape.end(); }

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;) strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

std::string shape_string(const Shape& shape) { return bracketed(shape, true); }
std::string list_string(std::span<const int64_t> numbers) { return bracketed(numbers, false); }

bool compatible(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](int64_t x, int64_t y) { return compatible(x, y); });
}

std::string to_string(const Type& type) {
  std::string dense = std::string(to_string(type.dtype)) + shape_string(type.shape);
  if (type.kind == ValueKind::Dense) return dense;
  return (type.kind == ValueKind::List ? "list<" : "selected_rows<") + dense + ">";
}

bool compatible(const Type& a, const Type& b) {
  return a.dtype == b.dtype && a.kind == b.kind &&
         (a.kind == ValueKind::List || compatible(a.shape, b.shape));
}

Type type_of(const Tensor& tensor) {
  Type type{tensor.dtype(), tensor.shape(), ValueKind::Dense, tensor.lod()};
  if (tensor.is_selected_rows()) {
    type.kind = ValueKind::SelectedRows;
    type.shape[0] = tensor.height();
  } else if (tensor.is_list()) {
    type.kind = ValueKind::List;
    type.shape = tensor.item_shape();
  }
  return type;
}

}  // namespace pirogue
