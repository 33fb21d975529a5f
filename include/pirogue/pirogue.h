#pragma once

// The whole public API, but for pirogue/mpi.h and pirogue/dlpack.h, which need MPI's and DLPack's headers.
// docs/cpp-api.md has the rules on errors and threads. What is marked as for the library's own use may change
// in any release.

#include "pirogue/auto_plan.h"
#include "pirogue/builder.h"
#include "pirogue/device_tensor.h"
#include "pirogue/error.h"
#include "pirogue/files.h"
#include "pirogue/inspect.h"
#include "pirogue/job.h"
#include "pirogue/mesh.h"
#include "pirogue/model.h"
#include "pirogue/program.h"
#include "pirogue/schedule.h"
#include "pirogue/tensor.h"
#include "pirogue/train.h"
#include "pirogue/version.h"
#include "pirogue/weights.h"
