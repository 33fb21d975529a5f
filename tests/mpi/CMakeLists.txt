# Open MPI's settings for tests: as root, with more processes than cores, which then must not spin, and with no
# search for network cards or remarks of the launcher's own. Open MPI does not free all that it allocates.
set(mpi_settings
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
    OMPI_MCA_btl=self,vader OMPI_MCA_orte_execute_quiet=1 ASAN_OPTIONS=detect_leaks=0)

# Every process runs every test.
add_executable(mpi_tests main.cpp job_test.cpp ../interpreter/communicator_test.cpp)
target_link_libraries(mpi_tests PRIVATE test_suites MPI::MPI_CXX)
add_dependencies(mpi_tests pirogue_mpi)
foreach(suite Communicator AnySharding Job FailingJob)
  add_test(NAME Mpi.${suite} COMMAND ${MPIEXEC_EXECUTABLE} -n 6 $<TARGET_FILE:mpi_tests> --gtest_filter=${suite}.*)
  set_tests_properties(Mpi.${suite} PROPERTIES ENVIRONMENT "${mpi_settings}" PROCESSORS 6 TIMEOUT 600)
endforeach()

if(PIROGUE_CUDA_FOUND AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test(NAME Mpi.EmulatedCuda COMMAND ${MPIEXEC_EXECUTABLE} -n 3 $<TARGET_FILE:cuda_backend_tests>
                                         --gtest_filter=UnderMpirun.*)
  set_tests_properties(Mpi.EmulatedCuda PROPERTIES ENVIRONMENT "${mpi_settings}" PROCESSORS 3 TIMEOUT 600
                                                   FAIL_REGULAR_EXPRESSION SKIPPED)
endif()

# These start the tools under mpirun, as a user does.
add_executable(launch_tests launch.cpp launch_test.cpp launch_failures_test.cpp)
target_link_libraries(launch_tests PRIVATE pirogue nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
list(JOIN mpi_settings " " settings_line)
target_compile_definitions(
  launch_tests PRIVATE PIROGUE_SOURCE_DIR="${PROJECT_SOURCE_DIR}" PIROGUE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
                       PIROGUE_MPI_SETTINGS="${settings_line}")
add_dependencies(launch_tests pir-run pir-opt)
if(TARGET pirogue_gpt2)
  target_sources(launch_tests PRIVATE launch_models_test.cpp)
  target_link_libraries(launch_tests PRIVATE pirogue_gpt2)
endif()
gtest_discover_tests(launch_tests DISCOVERY_MODE PRE_TEST PROPERTIES PROCESSORS 4 TIMEOUT 600)

set_target_properties(mpi_tests launch_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
