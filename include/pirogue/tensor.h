#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace pirogue {

enum class DType : uint8_t { F32, F64, F16, BF16, I64, I32, I16, I8, U8, Bool, C64, C128 };

// Of one element.
size_t byte_size(DType dtype);
// "f32", "i64", "bool" and so on.
std::string_view to_string(DType dtype);

using Shape = std::vector<int64_t>;

// A dim whose size is known only once the inputs are.
inline constexpr int64_t kDynamic = -1;

// Sequence offsets along dim 0, outermost level first: {{0, 2, 5}} is sequences of 2 and 3 rows.
using Lod = std::vector<std::vector<int64_t>>;

// The element type that the C++ type T stands for.
template <class T>
struct DTypeOf;
// clang-format off
template <> struct DTypeOf<float> { static constexpr DType value = DType::F32; };
template <> struct DTypeOf<double> { static constexpr DType value = DType::F64; };
template <> struct DTypeOf<int64_t> { static constexpr DType value = DType::I64; };
template <> struct DTypeOf<int32_t> { static constexpr DType value = DType::I32; };
template <> struct DTypeOf<int16_t> { static constexpr DType value = DType::I16; };
template <> struct DTypeOf<int8_t> { static constexpr DType value = DType::I8; };
template <> struct DTypeOf<uint8_t> { static constexpr DType value = DType::U8; };
template <> struct DTypeOf<bool> { static constexpr DType value = DType::Bool; };
// clang-format on

// A row-major array in host memory. Copies share their elements.
class Tensor {
 public:
  // An empty f32[0].
  Tensor();
  // Zeros.
  Tensor(DType dtype, Shape shape);

  // A copy of `values`, which must number as many as `shape` holds.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    require_size(shape, values.size());
    Tensor tensor(DTypeOf<T>::value, std::move(shape));
    std::copy(values.begin(), values.end(), static_cast<T*>(tensor.data()));
    return tensor;
  }

  // Refers to the caller's memory, which the library only reads, unless it is an output of `run_into`.
  // `owner`, if given, keeps it alive. A bool is a byte that is 0 or 1.
  static Tensor wrap(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner = {});

  // The rows `rows` of a tensor whose dim 0 is `height`; the others are zero and repeats add up.
  static Tensor selected_rows(Tensor values, std::vector<int64_t> rows, int64_t height);

  // A list of tensors. It has no elements of its own.
  static Tensor list(DType dtype, std::vector<Tensor> items);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  size_t byte_size() const;

  void* data() { return data_.get(); }
  const void* data() const { return data_.get(); }

  // The elements. Throws if T is not the element type.
  template <class T>
  std::span<T> values() {
    require_dtype(DTypeOf<T>::value);
    return {static_cast<T*>(data()), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<const T> values() const {
    require_dtype(DTypeOf<T>::value);
    return {static_cast<const T*>(data()), static_cast<size_t>(size_)};
  }

  // The same elements under another shape, or with sequence offsets.
  Tensor reshaped(Shape shape) const;
  Tensor with_lod(Lod lod) const;
  const Lod& lod() const;

  bool is_selected_rows() const;
  std::span<const int64_t> rows() const;
  int64_t height() const;

  bool is_list() const;
  std::span<const Tensor> items() const;

  // For the library's own use. A list with one more item, in constant time; this one stays as it is.
  Tensor appended(Tensor item) const;
  // The shape of a list's first item, with kDynamic where another's differs.
  const Shape& item_shape() const;

 private:
  struct Structure;
  void require_dtype(DType dtype) const;
  static void require_size(const Shape& shape, size_t size);

  DType dtype_ = DType::F32;
  Shape shape_;
  int64_t size_ = 0;
  std::shared_ptr<void> data_;
  std::shared_ptr<const Structure> structure_;  // null for a plain dense tensor
};

}  // namespace pirogue
