#include "interpreter/output_gather.h"

#include "interpreter/comm/job_impl.h"
#include "interpreter/pieces.h"

namespace pirogue {

OutputGather::OutputGather(const Executable& executable, const Machine& machine)
    : job_(*machine.job),
      gets_outputs_(machine.outputs == Outputs::Everywhere || job_.rank() == 0),
      outputs_(executable.outputs.size()) {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Port& port = executable.outputs[i];
    if (!port.type.is_static()) continue;
    const Sharding whole = machine.outputs == Outputs::Everywhere ? on_every_rank(port.sharding, job_.size())
                                                                  : on_first_rank(port.type.rank());
    Move move(port.type.shape, port.sharding, {whole});
    if (!move.communicates() && port.type.size() > 0) continue;
    outputs_[i].exchange.emplace(std::move(move), port.type.dtype, job_.rank(),
                                 fmt::format("gathering the output '{}'", port.name), port.location);
  }
}

std::vector<Tensor> OutputGather::run(const std::vector<ShardedTensor>& outputs) {
  std::vector<Tensor> global(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Pieces& pieces = outputs[i].pieces();
    if (outputs_[i].exchange) {
      if (gets_outputs_) global[i] = outputs_[i].memory.take(pieces.type);
      job_.exchange(*outputs_[i].exchange, own_piece(pieces), global[i]);
    } else if (gets_outputs_) {
      global[i] = own_piece(pieces);
    }
    if (gets_outputs_ && !pieces.type.lod.empty()) global[i] = global[i].with_lod(pieces.type.lod);
  }
  return global;
}

}  // namespace pirogue
