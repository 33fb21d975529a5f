#pragma once

// Linux grants memory that it does not have, and kills the process that uses it. So the library asks first.

#include <cstdint>
#include <string>
#include <string_view>

namespace pirogue {

// The most that this process can still take: the machine's memory, or less if a control group limits it, and
// the swap, less what the process holds. Other processes are not counted, so nothing that could fit is
// refused. `root` is where proc/ and sys/ are.
int64_t memory_left(const std::string& root = {});

// Fails if `bytes` more cannot fit. Small amounts are not looked into, since that would slow them.
void require_memory(int64_t bytes, std::string_view purpose);

}  // namespace pirogue
