#pragma once

#include <memory>

namespace pirogue {

// Whether nothing else holds what `pointer` does, so that it may be overwritten.
template <class T>
bool is_sole_owner(const std::shared_ptr<T>& pointer) {
  if (pointer.use_count() != 1) return false;
  // Counting orders nothing. Letting go of a copy does: it follows all that other threads did with theirs.
  std::shared_ptr<T>(pointer).reset();
  return true;
}

}  // namespace pirogue
