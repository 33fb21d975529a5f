#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pirogue/tensor.h"

namespace pirogue {

// The most dims that a tensor may have. Kernels size their counters by it.
inline constexpr int kMaxRank = 12;

// Takes our names and Paddle's ("float32").
std::optional<DType> find_dtype(std::string_view name);
bool is_float(DType dtype);    // f16, bf16, f32, f64
bool is_half(DType dtype);     // f16, bf16
bool is_integer(DType dtype);  // not bool
bool is_complex(DType dtype);

// The number of elements, or kDynamic. Fails on overflow.
int64_t element_count(std::span<const int64_t> shape);
bool is_static(const Shape& shape);
// Row-major strides, in elements.
Shape strides_of(const Shape& shape);
// "[2, ?, 3]".
std::string shape_string(const Shape& shape);
// "[2, -1, 3]".
std::string list_string(std::span<const int64_t> numbers);
// Whether two dims or shapes can be equal once their dynamic parts are known.
inline bool compatible(int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; }
bool compatible(const Shape& a, const Shape& b);

enum class ValueKind : uint8_t { Dense, SelectedRows, List };

struct Type {
  DType dtype = DType::F32;
  // Of selected rows: the dense shape that they stand for. Of a list: what its items have in common.
  Shape shape;
  ValueKind kind = ValueKind::Dense;
  // Like the dims, the offsets are fixed by `specialize`: kernels read them here. They are never saved.
  Lod lod;

  int rank() const { return static_cast<int>(shape.size()); }
  // Dense with every dim known: the only kind of value that is split, or lives in an arena.
  bool is_static() const { return kind == ValueKind::Dense && pirogue::is_static(shape); }
  int64_t size() const { return element_count(shape); }
  int64_t byte_size() const { return size() * static_cast<int64_t>(pirogue::byte_size(dtype)); }
  bool operator==(const Type&) const = default;
};

// "f32[2, ?]", "selected_rows<f32[10, 4]>" or "list<f32[?, 4]>".
std::string to_string(const Type& type);
bool compatible(const Type& a, const Type& b);
Type type_of(const Tensor& tensor);

}  // namespace pirogue
