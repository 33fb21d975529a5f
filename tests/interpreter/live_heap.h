#pragma once

#include <malloc.h>

#include <cstdint>

extern "C" size_t __sanitizer_get_current_allocated_bytes();

namespace pirogue::testing {

// What all threads have allocated and not freed.
inline int64_t live_heap_bytes() {
#if PIROGUE_SANITIZED
  return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
#else
  // Whether malloc maps a large block or takes it from the heap changes as it goes.
  const struct mallinfo2 info = mallinfo2();
  return static_cast<int64_t>(info.uordblks + info.hblkhd);
#endif
}

}  // namespace pirogue::testing
