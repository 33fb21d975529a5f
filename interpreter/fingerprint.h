#pragma once

// How processes make sure that they do the same work.

#include <functional>
#include <string>
#include <vector>

#include "interpreter/comm/job_impl.h"
#include "ir/module.h"

namespace pirogue {

// Sixteen hex digits, the same on every machine.
std::string fingerprint(std::string_view bytes);
// Of their names, their types and all their elements.
std::string fingerprint_of_weights(const Module& module);

// Something that must be the same on all processes.
struct Claim {
  std::string subject;  // "program"
  std::string key;      // what is compared
  std::string shown;    // for the error
};

// Every process does `work`, and then all compare what it claims. If that differs, or if the work failed on
// any of them, all throw the same error, and the job can go on.
void agree(Job::Impl& job, std::string_view purpose, const std::function<std::vector<Claim>()>& work);

// For the saved programs of ranks, which have different sets of weights: those of one name must be the same.
void require_same_weights(Job::Impl& job, const Module& module);

}  // namespace pirogue
