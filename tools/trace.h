#pragma once

#include "frontend/files/atomic_file.h"
#include "tools/recording.h"
#include "tools/tool.h"

namespace pirogue::tools {

// In the Trace Event Format, which Perfetto and chrome://tracing open.
void write_trace(const Recording& recording, AtomicFile& file, Notes& notes);

}  // namespace pirogue::tools
