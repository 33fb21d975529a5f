#pragma once

// A protobuf message of any type, one level deep.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pirogue::fuzz {

struct ProtoField {
  enum Kind { Integer, Float, Double, Bytes };
  uint32_t number = 0;
  Kind kind = Integer;
  int64_t integer = 0;
  double real = 0;
  std::string bytes;  // a string or a message
};

// Empty if `bytes` is no message.
std::vector<ProtoField> fields_of(std::string_view bytes);
std::string message_of(const std::vector<ProtoField>& fields);

}  // namespace pirogue::fuzz
