#include "tests/suites/tested_device.h"

namespace pirogue::testing {

CompileOptions on_tested_device(CompileOptions options, uint64_t /*seed*/) { return options; }
int64_t tested_share(int64_t cases) { return PIROGUE_SLOW_BUILD ? (cases + 11) / 12 : cases; }

}  // namespace pirogue::testing
