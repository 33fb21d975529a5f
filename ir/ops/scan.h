#pragma once

#include "ir/op_def.h"

namespace pirogue {

// What a `cumsum_segments` gives of its global result, along its axis.
Range scanned_part(const Signature& op);
// What it reads to give `part`: from the start of the first segment, or if `reverse` to the end of the last.
Range scan_window(const Ints& bounds, Range part, bool reverse);

// The segments that have an element in `part`.
Range segments_within(const Ints& bounds, Range part);
// The segments for which the `totals` of a cumsum_segments has an item.
Range held_totals(const Signature& op);

}  // namespace pirogue
