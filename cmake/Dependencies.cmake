# Everything comes from the system's packages; ./dev installs them.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(FlatBuffers REQUIRED)
find_program(PIROGUE_FLATC flatc REQUIRED) # the build machine's, in a cross build too
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(ZLIB REQUIRED)
if(PIROGUE_BUILD_TOOLS OR PIROGUE_BUILD_EXAMPLES)
  find_package(CLI11 REQUIRED)
endif()

if(PIROGUE_WITH_MPI)
  set(MPI_CXX_SKIP_MPICXX ON) # the C interface is all that is used
  find_package(MPI 3.0 COMPONENTS CXX)
endif()
