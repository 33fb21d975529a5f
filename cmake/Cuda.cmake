# Finds CUDA. PIROGUE_CUDA_FOUND says whether the CUDA back end is built; without it, all else still is.

option(PIROGUE_CUDA "Build the CUDA back end if the toolkit, cuDNN and NCCL are found" ON)
set(PIROGUE_CUDA_ARCHITECTURES "80;90" CACHE STRING "GPUs to compile for, oldest first; later ones use the newest's PTX")

set(PIROGUE_CUDA_FOUND OFF)
if(NOT PIROGUE_CUDA)
  return()
endif()

function(pirogue_skip_cuda reason)
  message(NOTICE "Building without the CUDA back end: ${reason}")
endfunction()

find_package(CUDAToolkit 12.0 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  pirogue_skip_cuda("no CUDA toolkit of version 12 or later was found; CUDAToolkit_ROOT names one")
  return()
endif()
if(CMAKE_VERSION VERSION_LESS 3.25.1)
  pirogue_skip_cuda("it needs CMake 3.25.1 or later")
  return()
endif()

find_path(PIROGUE_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_path(PIROGUE_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(PIROGUE_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT PIROGUE_CUDNN_INCLUDE_DIR OR NOT PIROGUE_CUDNN_LIBRARY OR NOT PIROGUE_NCCL_INCLUDE_DIR)
  pirogue_skip_cuda("cudnn.h, libcudnn or nccl.h was not found")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
string(REGEX MATCHALL "[0-9]+" CMAKE_CUDA_ARCHITECTURES "${PIROGUE_CUDA_ARCHITECTURES}")
list(POP_BACK CMAKE_CUDA_ARCHITECTURES pirogue_newest_architecture)
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES APPEND -real)
list(APPEND CMAKE_CUDA_ARCHITECTURES ${pirogue_newest_architecture})
# Each program chooses its runtime: the tests bring one of their own.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
set(PIROGUE_CUDA_FOUND ON)

# CMake knows nvcc's flag for C++20 only from 3.25.2 on.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills> $<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>)
if(PIROGUE_WARNINGS_AS_ERRORS)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

# The headers of CUDA, cuDNN and NCCL, and none of their libraries.
add_library(pirogue_cuda_headers INTERFACE)
target_include_directories(pirogue_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS}
                           ${PIROGUE_CUDNN_INCLUDE_DIR} ${PIROGUE_NCCL_INCLUDE_DIR})
