# cuda_tests runs the CUDA back end with no GPU: on the doubles of CUDA's libraries, and with the device code
# compiled for the host. gpu_tests runs the tests of kernels/ on a real GPU, and skips them without one.

function(pirogue_cuda_test_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC pirogue pirogue_cuda_headers GTest::gmock)
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE PIROGUE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endfunction()

function(pirogue_cuda_test_program name prefix)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(${name} TEST_PREFIX ${prefix} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 600)
endfunction()

file(GLOB_RECURSE kernel_tests CONFIGURE_DEPENDS kernels/*.cpp)
pirogue_cuda_test_objects(cuda_kernel_tests ${kernel_tests} ../kernels/ops/answers.cpp ../interpreter/random.cpp)
pirogue_cuda_test_program(gpu_tests Gpu. cuda_kernel_tests pirogue_cuda_kernels CUDA::cudart_static)

# The emulation switches between threads in x86-64 assembly.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
set_source_files_properties(${device_sources} PROPERTIES LANGUAGE CXX)
file(GLOB emulation_sources CONFIGURE_DEPENDS emulation/*.cpp)
list(FILTER emulation_sources EXCLUDE REGEX "_test\\.cpp$")
add_library(pirogue_emulated_kernels OBJECT ${device_sources} emulation/emulation_test.cpp)
# emulation/ comes first, so that its kernels/cuda/intrinsics.cuh stands in for the real one.
target_include_directories(pirogue_emulated_kernels BEFORE PRIVATE emulation)
target_link_libraries(pirogue_emulated_kernels PUBLIC pirogue_kernels pirogue_cuda_headers GTest::gmock)
# Device code reads one type as another where it moves packets. Threads have stacks that the sanitizer does not
# know of, so it leaves stacks alone; `bounds` checks their arrays.
target_compile_options(
  pirogue_emulated_kernels
  PRIVATE -O1 -g1 -include ${CMAKE_CURRENT_SOURCE_DIR}/emulation/device.h -fno-strict-aliasing
          -fsanitize=address,alignment,bounds -fno-sanitize-recover=all -Wno-unknown-pragmas
          $<$<CXX_COMPILER_ID:GNU>:--param=asan-stack=0 -Wno-maybe-uninitialized>
          -Wno-unknown-warning-option -Wno-unused-command-line-argument)
pirogue_cuda_test_objects(cuda_emulation ${emulation_sources})
target_compile_options(cuda_emulation PRIVATE -O2)

file(GLOB_RECURSE other_tests CONFIGURE_DEPENDS *.cpp ${PROJECT_SOURCE_DIR}/interpreter/cuda/*.cpp)
list(FILTER other_tests EXCLUDE REGEX "/tests/cuda/(kernels|emulation)/")
pirogue_cuda_test_objects(cuda_host_tests ${other_tests})
# These do a model's arithmetic.
set_source_files_properties(doubles/cublas_lt.cpp doubles/cudnn_convolution.cpp doubles/math_libraries.cpp
                            PROPERTIES COMPILE_OPTIONS -O2)
pirogue_cuda_test_program(cuda_tests Emulated. cuda_kernel_tests cuda_host_tests cuda_emulation
                          pirogue_emulated_kernels pirogue_cuda_binders ${CMAKE_DL_LIBS})
target_link_options(cuda_tests PRIVATE -fsanitize=address,alignment,bounds)
# The back end looks up the doubles by name.
set_target_properties(cuda_tests PROPERTIES ENABLE_EXPORTS ON)
