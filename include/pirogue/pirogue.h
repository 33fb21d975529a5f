#pragma once

// The whole public API, but for pirogue/mpi.h, which needs MPI's header.

#include "pirogue/builder.h"
#include "pirogue/error.h"
#include "pirogue/files.h"
#include "pirogue/job.h"
#include "pirogue/mesh.h"
#include "pirogue/model.h"
#include "pirogue/program.h"
#include "pirogue/tensor.h"
