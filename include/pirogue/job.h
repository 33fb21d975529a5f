#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "pirogue/model.h"

namespace pirogue {

// The processes of an MPI job, each of which is one rank. Every process makes the same calls, in the same
// order, on the job and on its models, sessions and sharded tensors, from one thread at a time.
//
// A failure on one process is thrown on all. Unless it came from compiling, the job then stays failed.
// The processes leave the job together, when the last object that uses it is destroyed.
class Job {
 public:
  // The job that mpirun or srun started this process in; none without a launcher. Unless the program has
  // started MPI itself, this starts it, and the job ends it. pirogue/mpi.h makes a job of any communicator.
  // Until a model is compiled, a process waits `timeout_seconds` for another; 0 waits for ever.
  static std::optional<Job> launched(double timeout_seconds = CompileOptions().timeout_seconds);

  int rank() const;
  int size() const;

  // A model whose sessions run this process's rank alone. `program` is the global one, or one that was
  // saved for this rank. `Session::run` gives the global outputs on every process.
  Model compile(const Program& program, CompileOptions options = {}) const;

  // An input of the global shape `shape`, of which each process gives only its own piece. `local` is not
  // read on a rank outside the mesh.
  ShardedTensor sharded(const Tensor& local, const Shape& shape, const Mesh& mesh,
                        std::string_view dims) const;

  // Ends every process. The job's first failure, which may be `error`, is printed once. The status is 2 for
  // bad input, and otherwise 1. One process may call it alone.
  [[noreturn]] void abort(const std::exception& error) const;

  // For the library's own use.
  class Impl;
  static Job of_communicator(int64_t fortran_handle, double timeout_seconds);
  explicit Job(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  const std::shared_ptr<Impl>& impl() const { return impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace pirogue
