// The executor's steps that need the host: branches, loops, and ops on values that are not static.

#include <functional>

#include "interpreter/cuda/device_executor.h"
#include "interpreter/loop.h"
#include "ir/host_tensor.h"

namespace pirogue::cuda {

Variable DeviceExecutor::read(ValueId value) const {
  if (!type(value).is_static()) return variables_.at(value);
  return Variable::borrowing(type(value), memory_.address_of(value));
}

void DeviceExecutor::store(ValueId value, Variable variable) {
  const Type& wanted = type(value);
  if (!wanted.is_static()) {
    variables_[value] = evaluator_.kept(std::move(variable));
  } else if (!compatible(wanted, variable.type)) {
    fail("its result must be {}, but is {}", to_string(wanted), to_string(variable.type));
  } else if (variable.on_device) {
    copy_bytes(variable.on_device.get(), memory_.address_of(value), wanted.byte_size(), queue_.stream());
  } else {
    queue_.upload(memory_.address_of(value), variable.on_host->data(), wanted.byte_size());
  }
}

void DeviceExecutor::run_dynamic(const Op& op) {
  std::map<ValueId, Variable> borrowed;
  const auto variable = [&](ValueId id) -> Variable& {
    return type(id).is_static() ? borrowed.try_emplace(id, read(id)).first->second : variables_.at(id);
  };
  std::vector<Variable> results = evaluator_.run(program_->module, op, variable);
  for (size_t i = 0; i < results.size(); ++i) store(op.results[i], std::move(results[i]));
}

// The host reads the ids, and the rows stay on the GPUs.
void DeviceExecutor::exchange_rows(const DeviceStep& step) {
  const Op& op = *step.op;
  const DeviceExchange& of_op = program_->exchanges[step.index];
  const RowMove move = RowMove::from_attrs(op.attrs);
  const auto rows_at = [&](Variable& rows, Ints places, int64_t count) {
    places.resize(count);
    for (int64_t& place : places) place = std::max<int64_t>(place, 0);
    return evaluator_.gather(op, rows, Tensor::of({count}, places), move.axis);
  };
  Variable packed = evaluator_.allocate({move.dtype, {0}}), received = packed, scratch;
  std::shared_ptr<const Exchange> planned;
  if (!op.results.empty()) {
    Variable ids = read(op.operands[1]);
    rows_ = std::make_shared<RowExchange>(move, to_ints(evaluator_.host_tensor(ids)), *program_->module.rank,
                                          of_op.on_host);
    planned = {rows_, &*rows_->exchange};
    Variable operand =
        Variable::borrowing({move.dtype, rows_->operand_shape}, memory_.address_of(op.operands[0]));
    packed = rows_at(operand, rows_->sent, rows_->packed_shape[move.axis]);
    received = evaluator_.allocate({move.dtype, rows_->received_shape});
  }
  if (communicator_->goes_through_host()) {
    sent_ = evaluator_.host_tensor(packed);
    received_ = uninitialized_tensor(move.dtype, received.type.shape);
    communicator_->host().run(planned ? *planned : of_op.on_host, sent_.data(), received_.data(), pool());
    communicator_->count({of_op.number, of_op.on_host, planned ? planned->rounds[0].bytes_received : 0});
    received = Variable::of(received_);
  } else {
    const auto allocate = [&](int64_t bytes) {
      scratch = evaluator_.allocate({DType::U8, {bytes}});
      return static_cast<std::byte*>(scratch.on_device.get());
    };
    communicator_->run_planned(of_op, planned, packed.on_device.get(), received.on_device.get(), allocate,
                               queue_.stream());
  }
  if (op.results.empty()) return;
  Variable result = rows_at(received, rows_->places, std::ssize(rows_->places));
  result.type = type(op.results[0]);
  store(op.results[0], std::move(result));
}

void DeviceExecutor::transfer(std::span<const ValueId> from, std::span<const ValueId> to) {
  for (size_t i = 0; i < to.size(); ++i) store(to[i], read(from[i]));
}

bool DeviceExecutor::is_true(ValueId condition) {
  Variable variable = read(condition);
  if (variable.type.size() != 1) fail("a condition must be a single bool, not {}", to_string(variable.type));
  // Even for one that the host has already, so that a loop does not outrun a fault or an exchange.
  if (variable.on_host) queue_.finish();
  return *static_cast<const uint8_t*>(evaluator_.host_tensor(variable).data()) != 0;
}

void DeviceExecutor::run_branch(const DeviceStep& step) {
  const size_t taken = is_true(step.op->operands[0]) ? 0 : 1;
  run_steps(step.regions[taken]);
  transfer(step.op->regions[taken].ops.back().operands, step.op->results);
}

void DeviceExecutor::run_loop(const DeviceStep& step) {
  run_while(*step.op, program_->memory, std::bind_front(&DeviceExecutor::transfer, this),
            std::bind_front(&DeviceExecutor::is_true, this), [&] {
              communicator_->host().check_peers();
              if (interruption != nullptr) interruption->poll();
              run_steps(step.regions[0]);
            });
}

}  // namespace pirogue::cuda
