#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "ir/sharding/sharding.h"
#include "ir/type.h"

namespace pirogue {

using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;
using Strings = std::vector<std::string>;

// Stands, during type inference, for an integer that an operand gives at run time.
inline constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();

class Attribute {
 public:
  using Variant = std::variant<bool, int64_t, double, std::string, Ints, Floats, Strings, Tensor, Sharding>;

  Attribute(bool value);
  Attribute(int value);
  Attribute(int64_t value);
  Attribute(double value);
  Attribute(const char* value);
  Attribute(std::string value);
  Attribute(DType value);  // held as its name
  Attribute(Ints value);
  Attribute(Floats value);
  Attribute(Strings value);
  Attribute(Tensor value);
  Attribute(Sharding value);
  // Out of line, to spare every includer the variant's code.
  Attribute(const Attribute&);
  Attribute(Attribute&&) noexcept;
  Attribute& operator=(const Attribute&);
  Attribute& operator=(Attribute&&) noexcept;
  ~Attribute();

  const Variant& variant() const { return value_; }
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&value_);
  }
  // Floats and tensors compare by their bits.
  bool operator==(const Attribute& other) const;

 private:
  Variant value_;
};

// As the text form writes it; floats with every digit that they need. A tensor is `dense<f32[2]>[1.0, 2.0]`,
// a complex element being two numbers.
std::string to_string(const Attribute& attribute);
// One element of type `dtype` from a bool, a number, or [real, imaginary].
Tensor scalar_of(const Attribute& attribute, DType dtype);

// An op's attributes, in the order in which they were set. A getter fails on a missing name or another kind.
class Attrs {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attrs();
  Attrs(std::initializer_list<Entry> entries);
  Attrs(const Attrs&);
  Attrs(Attrs&&) noexcept;
  Attrs& operator=(const Attrs&);
  Attrs& operator=(Attrs&&) noexcept;
  ~Attrs();

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  void set(std::string_view name, Attribute value);
  void erase(std::string_view name);

  const Attribute& at(std::string_view name) const;
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  double number(std::string_view name) const;  // takes an integer or a bool too
  const std::string& string(std::string_view name) const;
  DType dtype(std::string_view name) const;
  const Ints& ints(std::string_view name) const;
  const Floats& floats(std::string_view name) const;
  const Strings& strings(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  const Sharding& sharding(std::string_view name) const;

  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool operator==(const Attrs& other) const;

 private:
  std::vector<Entry> entries_;
};

// "{axis = 1, keepdim = false}".
std::string to_string(const Attrs& attrs);

}  // namespace pirogue
