#pragma once

#include <cstdint>
#include <string>

namespace pirogue {

// The bytes of `items`, as they lie in memory.
template <class T>
std::string bytes_of(std::initializer_list<T> items) {
  return {reinterpret_cast<const char*>(items.begin()), items.size() * sizeof(T)};
}

inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

}  // namespace pirogue
