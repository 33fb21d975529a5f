#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

std::vector<Tensor> check_assertion(const Signature& op, const std::vector<Tensor>& operands) {
  const std::span<const bool> condition = operands[0].values<bool>();
  const auto failed = std::find(condition.begin(), condition.end(), false);
  if (failed == condition.end()) return operands;
  const std::string& message = op.attrs.string("message");
  fail_run("the assertion failed{}{}",
           condition.size() > 1 ? fmt::format(" at element {}", failed - condition.begin()) : "",
           message.empty() ? "" : ": " + message);
}

}  // namespace

void add_assertion_kernels(KernelLibrary& library) { library.add_host("assert", check_assertion); }

}  // namespace pirogue::cpu
