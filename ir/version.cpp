#include "pirogue/version.h"

namespace pirogue {

std::string_view version() { return PIROGUE_VERSION; }

}  // namespace pirogue
