#include "tools/report/page_template.h"

namespace pirogue::tools {

std::string_view page_template() {
  return
#include "page.inc"
      ;
}

}  // namespace pirogue::tools
