# cuda_tests runs the kernels, and cuda_backend_tests whole programs, with no GPU: on the doubles of CUDA's
# libraries, and with the device code compiled for the host. gpu_tests runs what it can of both on real GPUs, and
# skips it without one.

function(pirogue_cuda_test_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC pirogue pirogue_cuda_headers GTest::gmock)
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
pirogue_cuda_test_objects(cuda_kernel_tests ${kernel_tests} ../kernels/ops/answers.cpp)

# The tests of whole programs. They run beside the suites that hold for every back end.
file(GLOB program_tests CONFIGURE_DEPENDS device/*.cpp)
if(NOT TARGET pirogue_gpt2)
  list(FILTER program_tests EXCLUDE REGEX "/models_test\\.cpp$")
endif()
pirogue_cuda_test_objects(cuda_program_tests ${program_tests})
target_link_libraries(cuda_program_tests PUBLIC pirogue_tools $<TARGET_NAME_IF_EXISTS:pirogue_gpt2>
                                                $<TARGET_NAME_IF_EXISTS:pirogue_llama>)

file(GLOB real_tests CONFIGURE_DEPENDS real/*.cpp)
pirogue_cuda_test_objects(cuda_real_tests ${real_tests})
pirogue_cuda_test_program(gpu_tests Gpu. cuda_kernel_tests cuda_program_tests cuda_real_tests test_suites
                          pirogue_cuda_kernels CUDA::cudart_static)
add_dependencies(gpu_tests pirogue_cuda)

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
set_target_properties(pirogue_emulated_kernels cuda_emulation PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

file(GLOB doubles CONFIGURE_DEPENDS doubles/*.cpp)
list(FILTER doubles EXCLUDE REGEX "_test\\.cpp$")
pirogue_cuda_test_objects(cuda_doubles ${doubles})
# These do a model's arithmetic.
set_source_files_properties(doubles/cublas_lt.cpp doubles/cudnn_convolution.cpp doubles/math_libraries.cpp
                            PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

function(pirogue_emulated_test_program name)
  pirogue_cuda_test_program(${name} Emulated. ${ARGN} test_generators cuda_doubles cuda_emulation
                            pirogue_emulated_kernels pirogue_cuda_binders ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE -fsanitize=address,alignment,bounds)
  # The back end and the libraries' doubles are looked up by name.
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
endfunction()

file(GLOB other_tests CONFIGURE_DEPENDS *.cpp doubles/*_test.cpp)
pirogue_emulated_test_program(cuda_tests cuda_kernel_tests)
target_sources(cuda_tests PRIVATE ${other_tests})
target_compile_definitions(cuda_tests PRIVATE PIROGUE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

file(GLOB backend_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/interpreter/cuda/*.cpp)
pirogue_cuda_test_objects(cuda_checked_backend ${backend_sources})
target_compile_options(cuda_checked_backend PRIVATE -g1 -fsanitize=address)
# clang-tidy reads these sources as part of the plug-in.
set_target_properties(cuda_checked_backend PROPERTIES DISABLE_PRECOMPILE_HEADERS ON EXPORT_COMPILE_COMMANDS OFF)
file(GLOB simulated_tests CONFIGURE_DEPENDS simulated/*.cpp)
if(NOT TARGET gpu_measures)
  list(FILTER simulated_tests EXCLUDE REGEX "/(bench|decoding)_test\\.cpp$")
endif()
pirogue_cuda_test_objects(cuda_simulated_tests ${simulated_tests})
pirogue_emulated_test_program(cuda_backend_tests cuda_program_tests cuda_simulated_tests cuda_checked_backend
                              test_suites)
if(TARGET gpu_measures)
  target_link_libraries(cuda_backend_tests PRIVATE gpu_measures)
endif()
foreach(gpus 1 2)
  add_test(NAME Emulated.SessionsOn${gpus}Gpus COMMAND cuda_backend_tests --gtest_filter=Session.*:Model.*)
  set_tests_properties(Emulated.SessionsOn${gpus}Gpus PROPERTIES ENVIRONMENT PIROGUE_TEST_GPUS=${gpus} TIMEOUT 600)
endforeach()
