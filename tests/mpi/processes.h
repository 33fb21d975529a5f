#pragma once

// Every process of the launcher's runs every test.

#include <mpi.h>

#include <optional>

#include "pirogue/job.h"

namespace pirogue::testing {

int world_rank();
int world_size();

// Of the first `ranks` processes; MPI_COMM_NULL on the others.
MPI_Comm communicator_of(int ranks);
// The job that all tests share on those processes, and that none may fail; null on the others.
const Job* job_of_size(int ranks);

}  // namespace pirogue::testing
