#pragma once

// The whole public API.

#include "pirogue/builder.h"
#include "pirogue/error.h"
#include "pirogue/files.h"
#include "pirogue/mesh.h"
#include "pirogue/model.h"
#include "pirogue/program.h"
#include "pirogue/tensor.h"
