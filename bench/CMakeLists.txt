find_package(benchmark REQUIRED)

add_executable(bench_kernels kernels.cpp limits.cpp)
target_link_libraries(bench_kernels PRIVATE pirogue_kernels benchmark::benchmark_main)

add_executable(timed-runs timed_runs.cpp)
target_link_libraries(timed-runs PRIVATE pirogue)

add_executable(bench_reshard reshard.cpp)
target_link_libraries(bench_reshard PRIVATE pirogue benchmark::benchmark)

add_executable(bench_growth growth.cpp)
target_link_libraries(bench_growth PRIVATE pirogue)

add_executable(bench_ops every_op.cpp)
target_link_libraries(bench_ops PRIVATE pirogue)

add_executable(timed-sizes timed_sizes.cpp)
target_link_libraries(timed-sizes PRIVATE pirogue)

add_executable(timed-unfused timed_unfused.cpp)
target_link_libraries(timed-unfused PRIVATE pirogue)

if(TARGET pirogue_mpi)
  add_executable(bench_mpi mpi_reshards.cpp)
  target_link_libraries(bench_mpi PRIVATE pirogue MPI::MPI_CXX benchmark::benchmark)
  add_dependencies(bench_mpi pirogue_mpi)
  target_compile_options(bench_mpi PRIVATE -O3) # it holds the peer's loops
  set_target_properties(bench_mpi PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()

if(TARGET pirogue_gpt2)
  add_executable(timed-generating timed_generating.cpp)
  target_link_libraries(timed-generating PRIVATE pirogue_llama)

  add_executable(timed-decoding timed_decoding.cpp)
  target_link_libraries(timed-decoding PRIVATE pirogue_gpt2)

  # The programs that bench/peers runs.
  add_custom_target(bench_peers)
  add_dependencies(bench_peers bench_kernels gpt2 pir-opt pir-run run-inputs timed-decoding timed-runs
                   bench_reshard llama timed-generating timed-sizes timed-unfused)
  if(TARGET pirogue_python)
    add_dependencies(bench_peers pirogue_python)
  endif()
  if(TARGET bench_mpi)
    add_dependencies(bench_peers bench_mpi)
  endif()

  add_executable(bench_planning planning.cpp)
  target_link_libraries(bench_planning PRIVATE pirogue_gpt2 pirogue_llama benchmark::benchmark_main)
  target_compile_definitions(bench_planning PRIVATE PIROGUE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

  add_executable(bench_auto auto.cpp)
  target_link_libraries(bench_auto PRIVATE pirogue_gpt2)
  target_compile_definitions(bench_auto PRIVATE PIROGUE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()

if(PIROGUE_CUDA_FOUND AND TARGET pirogue_gpt2)
  # The tests also link these, with simulated GPUs.
  add_library(gpu_measures OBJECT gpu/images.cpp gpu/kernels.cpp gpu/language.cpp gpu/measures.cpp gpu/reshards.cpp)
  target_link_libraries(gpu_measures PUBLIC pirogue_gpt2 pirogue_llama pirogue_cuda_headers)

  add_executable(gpu-bench gpu/main.cpp)
  target_link_libraries(gpu-bench PRIVATE gpu_measures pirogue_cuda_kernels CUDA::cudart_static)
  add_dependencies(gpu-bench pirogue_cuda)
endif()
