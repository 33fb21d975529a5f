#include "interpreter/inspect/report/page_template.h"

namespace pirogue {

std::string_view page_template() {
  return
#include "page.inc"
      ;
}

}  // namespace pirogue
