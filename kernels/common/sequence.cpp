#include "kernels/common/sequence.h"

#include "ir/op_def.h"
#include "ir/support/error.h"

namespace pirogue {

const Ints& sequence_offsets(const Signature& op) {
  if (op.operand(0).lod.empty())
    fail("it needs sequence offsets (LoD), but its input {} has none", to_string(op.operand(0)));
  return op.operand(0).lod.back();
}

SequenceLstmCell::SequenceLstmCell(const Signature& op)
    : size(op.result().shape[1]),
      reverse(op.attrs.flag("is_reverse")),
      peepholes_(op.attrs.flag("use_peepholes")),
      gate_(activation_of(op, "gate_activation")),
      cell_(activation_of(op, "cell_activation")),
      candidate_(activation_of(op, "candidate_activation")) {}

SequenceLstmCell::Activation SequenceLstmCell::activation_of(const Signature& op, const char* attribute) {
  const std::string& name = op.attrs.string(attribute);
  return name == "sigmoid" ? kSigmoid : name == "tanh" ? kTanh : name == "relu" ? kRelu : kIdentity;
}

SequencePool::SequencePool(const Signature& op)
    : width(element_count(std::span(op.result().shape).subspan(1))), padding_(op.attrs.number("pad_value")) {
  const std::string& type = op.attrs.string("pooltype");
  kind_ = type == "SUM"     ? kSum
          : type == "MAX"   ? kMax
          : type == "FIRST" ? kFirst
          : type == "LAST"  ? kLast
          : type == "SQRT"  ? kSqrt
                            : kAverage;
}

}  // namespace pirogue
