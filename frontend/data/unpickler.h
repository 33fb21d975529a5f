#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace pirogue {

// A Python object, as far as a file of arrays needs it. Objects refer to one another by their place in a
// list.
struct PickledObject {
  enum class Kind : uint8_t { Other, Integer, Text, Bytes, Sequence, Dict, Global, ElementType, Array };

  Kind kind = Kind::Other;
  int64_t integer = 0;     // a bool too
  std::string_view bytes;  // in the file; the name of a global, or the code of an element type
  bool is_latin1 = false;  // protocol 2 has no bytes, and writes each as the UTF-8 of that code point
  bool is_big_endian = false;
  // Of a dict: keys and values in turn. Of an array: its shape, element type, whether it is in Fortran order,
  // and bytes.
  std::vector<size_t> items;
};

struct Pickle {
  std::vector<PickledObject> objects;
  size_t root = 0;

  // Fails if it is of another kind.
  const PickledObject& at(size_t index, PickledObject::Kind kind) const;
};

// Protocols 2 to 5. The objects refer to `bytes`.
Pickle unpickle(std::string_view bytes);

}  // namespace pirogue
