#pragma once

// For a program that uses MPI itself. It must be the MPI that Pirogue was built with.

#include <mpi.h>

#include "pirogue/job.h"

namespace pirogue {

// The job whose ranks are those of `communicator`. All of its processes call this. Pirogue works on a
// duplicate, so its messages never meet the program's, and it neither starts nor ends MPI.
inline Job job_of(MPI_Comm communicator, double timeout_seconds = CompileOptions().timeout_seconds) {
  return Job::of_communicator(MPI_Comm_c2f(communicator), timeout_seconds);
}

}  // namespace pirogue
