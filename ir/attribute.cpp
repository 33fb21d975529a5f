#include "ir/attribute.h"

#include <bit>
#include <cstring>

#include "ir/host_tensor.h"
#include "ir/support/error.h"

namespace pirogue {
namespace {

std::string text_of(bool value) { return value ? "true" : "false"; }
std::string text_of(int64_t value) { return std::to_string(value); }
std::string text_of(const Sharding& value) { return to_string(value); }

std::string text_of(double value) {
  if (value != value) return "nan";
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

std::string text_of(const std::string& value) {
  std::string text = "\"";
  for (const char c : value) {
    if (c == '"' || c == '\\') text += '\\';
    text += static_cast<unsigned char>(c) < 0x20 ? fmt::format("\\x{:02x}", static_cast<int>(c))
                                                 : std::string(1, c);
  }
  return text + '"';
}

template <class T>
std::string text_of(const std::vector<T>& items) {
  std::string text = "[";
  for (const T& item : items) text += (text.size() > 1 ? ", " : "") + text_of(item);
  return text + "]";
}

std::string text_of(const Tensor& tensor) {
  const std::string head = "dense<" + to_string(type_of(tensor)) + ">";
  if (is_float(tensor.dtype())) return head + text_of(to_doubles(tensor));
  if (!is_complex(tensor.dtype())) return head + text_of(to_ints(tensor));
  const DType part = tensor.dtype() == DType::C64 ? DType::F32 : DType::F64;
  return head + text_of(to_doubles(Tensor::wrap(part, {tensor.size(), 2}, tensor.data())));
}

template <class T>
bool same(const T& a, const T& b) {
  return a == b;
}
bool same(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }
bool same(const Floats& a, const Floats& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](double x, double y) { return same(x, y); });
}
bool same(const Tensor& a, const Tensor& b) {
  return type_of(a) == type_of(b) && (a.size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

// The first letter mostly spares the call that compares the rest.
bool is_named(const Attrs::Entry& entry, std::string_view name) {
  const std::string_view own = entry.first;
  return own.size() == name.size() && (own.empty() || own[0] == name[0]) && own == name;
}

template <class T>
const T& get(const Attrs& attrs, std::string_view name, std::string_view kind) {
  const Attribute& attribute = attrs.at(name);
  if (const T* value = attribute.get_if<T>()) return *value;
  fail("the attribute '{}' must be {}, not {}", name, kind, to_string(attribute));
}

// An empty list has no kind of its own: the text form writes them all as [].
template <class List>
const List& get_list(const Attrs& attrs, std::string_view name, std::string_view kind) {
  static const List empty;
  const auto* ints = attrs.at(name).get_if<Ints>();
  return ints != nullptr && ints->empty() ? empty : get<List>(attrs, name, kind);
}

}  // namespace

Attribute::Attribute(bool value) : value_(value) {}
Attribute::Attribute(int value) : value_(int64_t{value}) {}
Attribute::Attribute(int64_t value) : value_(value) {}
Attribute::Attribute(double value) : value_(value) {}
Attribute::Attribute(const char* value) : value_(std::string(value)) {}
Attribute::Attribute(std::string value) : value_(std::move(value)) {}
Attribute::Attribute(DType value) : value_(std::string(to_string(value))) {}
Attribute::Attribute(Ints value) : value_(std::move(value)) {}
Attribute::Attribute(Floats value) : value_(std::move(value)) {}
Attribute::Attribute(Strings value) : value_(std::move(value)) {}
Attribute::Attribute(Tensor value) : value_(std::move(value)) {}
Attribute::Attribute(Sharding value) : value_(std::move(value)) {}
Attribute::Attribute(const Attribute&) = default;
Attribute::Attribute(Attribute&&) noexcept = default;
Attribute& Attribute::operator=(const Attribute&) = default;
Attribute& Attribute::operator=(Attribute&&) noexcept = default;
Attribute::~Attribute() = default;

bool Attribute::operator==(const Attribute& other) const {
  return std::visit(
      [&](const auto& mine) {
        const auto* theirs = other.get_if<std::decay_t<decltype(mine)>>();
        return theirs != nullptr && same(mine, *theirs);
      },
      value_);
}

std::string to_string(const Attribute& attribute) {
  return std::visit([](const auto& value) { return text_of(value); }, attribute.variant());
}

Tensor scalar_of(const Attribute& attribute, DType dtype) {
  Tensor scalar = uninitialized_tensor(dtype, {});
  const auto store = [&](const void* value, DType from) {
    convert_elements(value, from, scalar.data(), dtype, 1);
  };
  if (const auto* flag = attribute.get_if<bool>()) {
    store(flag, DType::Bool);
  } else if (const auto* integer = attribute.get_if<int64_t>()) {
    store(integer, DType::I64);
  } else if (const auto* number = attribute.get_if<double>()) {
    store(number, DType::F64);
  } else if (const auto* parts = attribute.get_if<Floats>(); parts != nullptr && parts->size() == 2) {
    store(parts->data(), DType::C128);
  } else {
    fail("{} is not a scalar", to_string(attribute));
  }
  return scalar;
}

Attrs::Attrs() = default;
Attrs::Attrs(std::initializer_list<Entry> entries) {
  entries_.reserve(entries.size());
  for (const Entry& entry : entries) set(entry.first, entry.second);
}
Attrs::Attrs(const Attrs&) = default;
Attrs::Attrs(Attrs&&) noexcept = default;
Attrs& Attrs::operator=(const Attrs&) = default;
Attrs& Attrs::operator=(Attrs&&) noexcept = default;
Attrs::~Attrs() = default;

const Attribute* Attrs::find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (is_named(entry, name)) return &entry.second;
  }
  return nullptr;
}

void Attrs::set(std::string_view name, Attribute value) {
  for (Entry& entry : entries_) {
    if (is_named(entry, name)) {
      entry.second = std::move(value);
      return;
    }
  }
  // Entries are slow to move, and an op that has two mostly has more.
  if (entries_.size() == entries_.capacity()) entries_.reserve(4 * entries_.size());
  entries_.emplace_back(name, std::move(value));
}

void Attrs::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

const Attribute& Attrs::at(std::string_view name) const {
  if (const Attribute* attribute = find(name)) return *attribute;
  fail("the attribute '{}' is missing", name);
}

bool Attrs::flag(std::string_view name) const { return get<bool>(*this, name, "true or false"); }
int64_t Attrs::integer(std::string_view name) const { return get<int64_t>(*this, name, "an integer"); }

double Attrs::number(std::string_view name) const {
  if (const auto* integer = at(name).get_if<int64_t>()) return static_cast<double>(*integer);
  if (const auto* flag = at(name).get_if<bool>()) return *flag ? 1 : 0;
  return get<double>(*this, name, "a number");
}

const std::string& Attrs::string(std::string_view name) const {
  return get<std::string>(*this, name, "a string");
}

DType Attrs::dtype(std::string_view name) const {
  if (const std::optional<DType> dtype = find_dtype(string(name))) return *dtype;
  fail("the attribute '{}' must be an element type such as \"f32\", not \"{}\"", name, string(name));
}

const Ints& Attrs::ints(std::string_view name) const { return get<Ints>(*this, name, "a list of integers"); }
const Floats& Attrs::floats(std::string_view name) const {
  return get_list<Floats>(*this, name, "a list of floats");
}
const Strings& Attrs::strings(std::string_view name) const {
  return get_list<Strings>(*this, name, "a list of strings");
}
const Tensor& Attrs::tensor(std::string_view name) const {
  return get<Tensor>(*this, name, "a dense tensor");
}
const Sharding& Attrs::sharding(std::string_view name) const {
  return get<Sharding>(*this, name, "a sharding");
}

bool Attrs::operator==(const Attrs& other) const {
  return entries_.size() == other.entries_.size() && std::all_of(begin(), end(), [&](const Entry& entry) {
           const Attribute* theirs = other.find(entry.first);
           return theirs != nullptr && *theirs == entry.second;
         });
}

std::string to_string(const Attrs& attrs) {
  std::string text = "{";
  for (const auto& [name, value] : attrs)
    text += (text.size() > 1 ? ", " : "") + name + " = " + to_string(value);
  return text + "}";
}

}  // namespace pirogue
