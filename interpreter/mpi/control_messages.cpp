#include "interpreter/mpi/control_messages.h"

namespace pirogue::mpi {

ControlMessages::ControlMessages(MPI_Comm communicator) : communicator_(communicator) {
  int size = 0;
  MPI_Comm_rank(communicator, &rank_);
  MPI_Comm_size(communicator, &size);
  sent_.resize(size);
  received_.resize(size);
}

void ControlMessages::send_to_all(const Strings& fields, bool is_routine) {
  std::vector<bool> is_behind(size());
  outbox_.remove_if([&](Outgoing& message) {
    int done = 0;
    MPI_Test(&message.request, &done, MPI_STATUS_IGNORE);
    if (done == 0) is_behind[message.peer] = true;
    return done != 0;
  });
  const std::string bytes = join_fields(fields);
  for (int peer = 0; peer < size(); ++peer) {
    if (peer == rank_ || (is_routine && is_behind[peer])) continue;
    outbox_.push_back({peer, bytes});
    Outgoing& message = outbox_.back();
    MPI_Isend(message.bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, kControlTag,
              communicator_, &message.request);
    ++sent_[peer];
  }
}

std::optional<std::pair<int, Strings>> ControlMessages::receive() {
  int has_come = 0;
  MPI_Status status;
  // A probe may look first, and only then fetch what has arrived.
  for (int probes = 0; probes < 2 && has_come == 0; ++probes)
    MPI_Iprobe(MPI_ANY_SOURCE, kControlTag, communicator_, &has_come, &status);
  if (has_come == 0) return std::nullopt;
  return std::pair(status.MPI_SOURCE, split_fields(take(status)));
}

std::string ControlMessages::take(const MPI_Status& status) {
  int count = 0;
  MPI_Get_count(&status, MPI_BYTE, &count);
  std::string bytes(count, '\0');
  MPI_Recv(bytes.data(), count, MPI_BYTE, status.MPI_SOURCE, kControlTag, communicator_, MPI_STATUS_IGNORE);
  ++received_[status.MPI_SOURCE];
  return bytes;
}

void ControlMessages::close() {
  std::vector<int> due(size());
  MPI_Alltoall(sent_.data(), 1, MPI_INT, due.data(), 1, MPI_INT, communicator_);
  for (int peer = 0; peer < size(); ++peer) {
    for (MPI_Status status; received_[peer] < due[peer]; take(status))
      MPI_Probe(peer, kControlTag, communicator_, &status);
  }
  for (Outgoing& message : outbox_) MPI_Wait(&message.request, MPI_STATUS_IGNORE);
  outbox_.clear();
}

}  // namespace pirogue::mpi
