#include "frontend/data/unpickler.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "ir/attribute.h"
#include "ir/support/error.h"

namespace pirogue {
namespace {

class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : bytes_(bytes) {}

  Pickle run() {
    for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
      if (!push_constant(code) && !build_container(code)) obey(code);
    }
    pickle_.root = pop();
    return std::move(pickle_);
  }

 private:
  using Kind = PickledObject::Kind;
  using Items = std::vector<size_t>;

  std::string_view take(uint64_t count) {
    if (count > bytes_.size() - at_) fail("the file is cut short at byte {}", bytes_.size());
    at_ += count;
    return bytes_.substr(at_ - count, count);
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(std::min(bytes_.find('\n', at_), bytes_.size()) - at_ + 1);
    return text.substr(0, text.size() - 1);
  }

  bool push(PickledObject object) {
    constexpr size_t kMostObjects = 1 << 22;
    if (pickle_.objects.size() == kMostObjects) fail("it has more than {} objects", kMostObjects);
    stack_.push_back(pickle_.objects.size());
    pickle_.objects.push_back(std::move(object));
    return true;
  }

  size_t top() const {
    if (stack_.size() <= (marks_.empty() ? 0 : marks_.back()))
      fail("the file is damaged before byte {}", at_);
    return stack_.back();
  }

  size_t pop() {
    const size_t object = top();
    stack_.pop_back();
    return object;
  }

  Items pop_items(size_t count) {
    Items items(count);
    while (count > 0) items[--count] = pop();
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) fail("the file is damaged before byte {}", at_);
    Items items = pop_items(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  bool push_integer(int64_t value) { return push({.kind = Kind::Integer, .integer = value}); }
  bool push_counted(Kind kind, size_t size) { return push({.kind = kind, .bytes = take(number(size))}); }

  bool push_constant(char code) {
    // clang-format off
    switch (code) {
      case 'N': return push({});
      case 'G': return push({.bytes = take(8)});  // a float
      case '\x88': return push_integer(1);
      case '\x89': return push_integer(0);
      case 'K': return push_integer(static_cast<int64_t>(number(1)));
      case 'M': return push_integer(static_cast<int64_t>(number(2)));
      case 'J': return push_integer(static_cast<int32_t>(number(4)));
      case '\x8A': return push_long(number(1));
      case '\x8C': case 'U': return push_counted(Kind::Text, 1);
      case 'X': case 'T': return push_counted(Kind::Text, 4);
      case '\x8D': return push_counted(Kind::Text, 8);
      case 'C': return push_counted(Kind::Bytes, 1);
      case 'B': return push_counted(Kind::Bytes, 4);
      case '\x8E': case '\x96': return push_counted(Kind::Bytes, 8);
      default: return false;
    }
    // clang-format on
  }

  // Only sizes matter, so one that is negative or too long need only stay no size.
  bool push_long(size_t size) {
    if (size > sizeof(int64_t)) return push({.bytes = take(size)});
    const uint64_t bits = number(size);
    return size > 0 && bits >> (8 * size - 1) != 0 ? push({}) : push_integer(static_cast<int64_t>(bits));
  }

  bool add_to_top(Kind kind, const Items& items) {
    pickle_.at(top(), kind);
    if (kind == Kind::Dict && items.size() % 2 != 0) fail("the file is damaged before byte {}", at_);
    Items& all = pickle_.objects[top()].items;
    all.insert(all.end(), items.begin(), items.end());
    return true;
  }

  bool build_container(char code) {
    // clang-format off
    switch (code) {
      case '}': return push({.kind = Kind::Dict});
      case ']': case ')': return push({.kind = Kind::Sequence});
      case '\x85': return push({.kind = Kind::Sequence, .items = pop_items(1)});
      case '\x86': return push({.kind = Kind::Sequence, .items = pop_items(2)});
      case '\x87': return push({.kind = Kind::Sequence, .items = pop_items(3)});
      case 't': return push({.kind = Kind::Sequence, .items = pop_to_mark()});
      case 'a': return add_to_top(Kind::Sequence, pop_items(1));
      case 'e': return add_to_top(Kind::Sequence, pop_to_mark());
      case 's': return add_to_top(Kind::Dict, pop_items(2));
      case 'u': return add_to_top(Kind::Dict, pop_to_mark());
      default: return false;
    }
    // clang-format on
  }

  void obey(char code) {
    if (code == '\x80' || code == '\x95') {  // the protocol, or the size of a frame
      take(code == '\x80' ? 1 : 8);
    } else if (code == '(') {
      marks_.push_back(stack_.size());
    } else if (code == '\x94' || code == 'q' || code == 'r') {
      const uint64_t key = code == '\x94' ? memo_.size() : number(code == 'q' ? 1 : 4);
      memo_[key] = top();
    } else if (code == 'h' || code == 'j') {
      const auto found = memo_.find(number(code == 'h' ? 1 : 4));
      if (found == memo_.end()) fail("the file is damaged before byte {}", at_);
      stack_.push_back(found->second);
    } else if (code == 'c') {
      const std::string_view module = line();
      push_global(module, line());
    } else if (code == '\x93') {
      const Items names = pop_items(2);
      push_global(pickle_.at(names[0], Kind::Text).bytes, pickle_.at(names[1], Kind::Text).bytes);
    } else if (code == 'R') {
      const Items call = pop_items(2);
      push(result_of(pickle_.at(call[0], Kind::Global).bytes, pickle_.at(call[1], Kind::Sequence).items));
    } else if (code == 'b') {
      const size_t state = pop();
      set_state(pickle_.objects[top()], state);
    } else {
      fail("byte {} is the pickle instruction {:#04x}, which no file of arrays has", at_ - 1,
           static_cast<uint8_t>(code));
    }
  }

  void push_global(std::string_view module, std::string_view name) {
    constexpr std::string_view kKnown[] = {"numpy.ndarray",
                                           "numpy.dtype",
                                           "numpy.core.multiarray._reconstruct",
                                           "numpy._core.multiarray._reconstruct",
                                           "numpy.core.multiarray.scalar",
                                           "numpy._core.multiarray.scalar",
                                           "numpy.core.numeric._frombuffer",
                                           "numpy._core.numeric._frombuffer",
                                           "collections.OrderedDict",
                                           "_codecs.encode",
                                           "builtins.tuple",
                                           "__builtin__.tuple",
                                           "__builtin__.bytes"};
    const std::string full = fmt::format("{}.{}", module.substr(0, 100), name.substr(0, 100));
    if (std::ranges::find(kKnown, full) == std::end(kKnown))
      fail("it needs Python's {}; only arrays, numbers, strings and containers are read",
           to_string(Attribute(full)));
    push({.kind = Kind::Global, .bytes = name});
  }

  // What calling the global would give.
  PickledObject result_of(std::string_view name, const Items& arguments) const {
    const size_t count = arguments.size();
    if (name == "_reconstruct") return {.kind = Kind::Array};
    if (name == "scalar" || name == "tuple") return {};
    if (name == "OrderedDict" && count == 0) return {.kind = Kind::Dict};
    if (name == "bytes" && count == 0) return {.kind = Kind::Bytes, .bytes = bytes_.substr(0, 0)};
    if (name == "dtype" && count > 0)
      return {.kind = Kind::ElementType, .bytes = pickle_.at(arguments[0], Kind::Text).bytes};
    if (name == "encode" && count == 2 && pickle_.at(arguments[1], Kind::Text).bytes == "latin1")
      return {.kind = Kind::Bytes, .bytes = pickle_.at(arguments[0], Kind::Text).bytes, .is_latin1 = true};
    if (name == "_frombuffer" && count == 4)
      return {.kind = Kind::Array, .items = {arguments[2], arguments[1], arguments[3], arguments[0]}};
    fail("it calls {} in a way that no file of arrays does", name);
  }

  void set_state(PickledObject& object, size_t state) const {
    if (object.kind == Kind::Dict) return;  // attributes of an OrderedDict
    const Items& fields = pickle_.at(state, Kind::Sequence).items;
    if (object.kind == Kind::ElementType && fields.size() >= 2) {
      object.is_big_endian = pickle_.at(fields[1], Kind::Text).bytes == ">";
    } else if (object.kind == Kind::Array && fields.size() == 5) {
      object.items.assign(fields.begin() + 1, fields.end());
    } else {
      fail("the file is damaged before byte {}", at_);
    }
  }

  std::string_view bytes_;
  size_t at_ = 0;
  Pickle pickle_;
  Items stack_;
  Items marks_;
  std::unordered_map<uint64_t, size_t> memo_;
};

}  // namespace

const PickledObject& Pickle::at(size_t index, PickledObject::Kind kind) const {
  constexpr std::string_view kNames[] = {"something else", "an integer",        "a string",
                                         "bytes",          "a tuple or a list", "a dict",
                                         "a function",     "an element type",   "an array"};
  const PickledObject& object = objects[index];
  if (object.kind != kind)
    fail("it has {} where {} should be", kNames[static_cast<int>(object.kind)],
         kNames[static_cast<int>(kind)]);
  return object;
}

Pickle unpickle(std::string_view bytes) { return Unpickler(bytes).run(); }

}  // namespace pirogue
