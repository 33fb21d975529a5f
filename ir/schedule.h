#pragma once

#include "ir/module.h"
#include "pirogue/schedule.h"

namespace pirogue {

// A program keeps its Schedule in a `schedule` op. Once `differentiate` has run, the op stands where the
// backward pass begins. Each pass takes out the part that it has carried out.

// Null if there is none.
const Op* find_schedule(const Module& module);
// The place of that op, or else the number of ops.
size_t start_of_backward_pass(const Module& module);
Schedule schedule_of(const Module& module);
Schedule schedule_from(const Attrs& attrs);
// A schedule that asks for nothing leaves no op.
void set_schedule(Module& module, const Schedule& schedule);
// Fails if it asks for something that the program gives no meaning to.
void check_schedule(const Module& module, const Schedule& schedule);

// "1f1b" or "gpipe".
std::string_view to_string(Schedule::Order order);
Schedule::Order order_called(std::string_view name);

}  // namespace pirogue
