#pragma once

#include <functional>
#include <string>

#include "pirogue/model.h"
#include "tests/generators/program_generator.h"

namespace pirogue::testing {

// Runs a case sharded, and says what is wrong: an error, a wrong output, or bytes moved that the report did
// not foretell. Empty if nothing is.
std::string fault_in(const Case& test_case);

// On the device and the transport that this program tests. Nothing in a process that has no rank of it.
std::optional<Model> tested_model(const Program& program, uint64_t seed = 0);

// The case's inputs, most of them in pieces.
Inputs inputs_of(const Case& test_case, Random& random);
// Empty if the outputs are right.
std::string fault_in_outputs(const Case& test_case, const std::vector<Tensor>& outputs);

// A smallest case, found by dropping outputs, ops and annotations, that `fails` still holds for.
Case shrink(Case failing, const std::function<bool(const Case&)>& fails);

// The fault and a small program that shows it; empty if there is none.
std::string explain_fault(const Case& test_case);

// The number in the environment variable `name`, for runs longer than the usual ones.
int64_t setting(const char* name, int64_t usual);

}  // namespace pirogue::testing
