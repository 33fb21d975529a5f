#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/comm/communicator.h"

namespace pirogue {

// The processes of one job, each of which is a rank.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // Among the processes on this host: which one this is, and how many there are.
  virtual int rank_on_host() const = 0;
  virtual int size_on_host() const = 0;

  // Every process calls it, and gets each one's bytes, by rank. `purpose` is for the message of a time-out.
  virtual std::vector<std::string> share(const std::string& bytes, std::string_view purpose) = 0;
  // This process's end of a link that moves host memory.
  virtual std::unique_ptr<Communicator> make_communicator(double timeout_seconds) = 0;
};

}  // namespace pirogue
