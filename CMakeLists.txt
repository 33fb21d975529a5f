cmake_minimum_required(VERSION 3.22)
project(Pirogue VERSION 0.2.0 LANGUAGES CXX)

option(PIROGUE_BUILD_TOOLS "Build pir-run and pir-opt" ${PROJECT_IS_TOP_LEVEL})
option(PIROGUE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PIROGUE_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(PIROGUE_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(PIROGUE_BUILD_FUZZERS "Build the libFuzzer program; tests/fuzz/run sets this" OFF)
option(PIROGUE_WITH_MPI "Build the MPI plug-in, if MPI is installed" ON)
set(PIROGUE_PYTHON "" CACHE FILEPATH "A Python that has nanobind, for which to build the package")
option(PIROGUE_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

if(PIROGUE_BUILD_TESTS AND NOT PIROGUE_BUILD_TOOLS)
  message(FATAL_ERROR "The tests need the tools: set PIROGUE_BUILD_TOOLS, or PIROGUE_BUILD_TESTS=OFF")
endif()

include(cmake/Settings.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/Unity.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Precompiled.cmake)

foreach(folder schema ir kernels passes frontend interpreter)
  add_subdirectory(${folder})
endforeach()

if(PIROGUE_CUDA_FOUND)
  add_subdirectory(kernels/cuda)
  add_subdirectory(interpreter/cuda)
endif()

# What the programs of this project link: the whole library, static, with its private headers.
add_library(pirogue INTERFACE)
target_link_libraries(pirogue INTERFACE pirogue_interpreter)
include(cmake/PublicLibrary.cmake)

if(PIROGUE_BUILD_TOOLS OR PIROGUE_BUILD_EXAMPLES) # gpt2 and llama share their handling of arguments
  add_subdirectory(tools)
endif()

include(cmake/Install.cmake)

if(PIROGUE_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()

if(PIROGUE_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()

if(PIROGUE_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(PIROGUE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
