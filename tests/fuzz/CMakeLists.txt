add_library(pirogue_fuzz_targets STATIC fixtures.cpp program_checks.cpp proto_fields.cpp targets.cpp)
target_link_libraries(pirogue_fuzz_targets PUBLIC pirogue_frontend pirogue_passes)
target_include_directories(pirogue_fuzz_targets SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(pirogue_fuzz_targets PUBLIC PIROGUE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# This build is for libFuzzer alone: it needs clang and the flags that ./run gives.
if(PIROGUE_BUILD_FUZZERS)
  # Folding needs only the plain kernels, on small tensors. The others take minutes to compile with sanitizers.
  get_target_property(kernel_sources pirogue_kernels SOURCES)
  list(FILTER kernel_sources EXCLUDE REGEX /cpu/tuned/)
  # Those copy with the vector loops, for which one instruction set will do.
  set(loops ${PROJECT_SOURCE_DIR}/kernels/cpu/tuned/vector_kernels.cpp)
  set_source_files_properties(${loops} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS HWY_COMPILE_ONLY_STATIC)
  add_library(pirogue_fuzz_kernels STATIC ${kernel_sources} ${loops})
  target_link_libraries(pirogue_fuzz_kernels PRIVATE pirogue_ir Threads::Threads hwy::hwy Eigen3::Eigen)
  target_compile_options(pirogue_fuzz_kernels PRIVATE -O0)
  target_link_libraries(pirogue_fuzz_targets PUBLIC pirogue_fuzz_kernels)

  add_executable(fuzzer fuzzer.cpp mutator.cpp)
  target_link_libraries(fuzzer PRIVATE pirogue_fuzz_targets)
  target_compile_options(fuzzer PRIVATE -fno-sanitize=all)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  return()
endif()
target_link_libraries(pirogue_fuzz_targets PUBLIC pirogue_kernels)

add_library(pirogue_fuzz_seeds STATIC paddle_slices.cpp seeds.cpp)
target_link_libraries(pirogue_fuzz_seeds PUBLIC pirogue_fuzz_targets PRIVATE test_generators nlohmann_json::nlohmann_json)

# Compiled here too, so that the warnings and clang-tidy see it.
add_library(pirogue_fuzzer_driver OBJECT fuzzer.cpp mutator.cpp)
target_link_libraries(pirogue_fuzzer_driver PRIVATE pirogue_fuzz_targets)

add_executable(fuzz-seeds write_seeds.cpp)
target_link_libraries(fuzz-seeds PRIVATE pirogue_fuzz_seeds)

add_executable(fuzz_tests replay_test.cpp)
target_link_libraries(fuzz_tests PRIVATE pirogue_fuzz_seeds GTest::gmock GTest::gtest_main)
set_target_properties(fuzz-seeds fuzz_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
gtest_discover_tests(fuzz_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
