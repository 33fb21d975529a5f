find_package(GTest REQUIRED)
include(GoogleTest)

# The tests' own code is compiled as cheaply as can be. AddressSanitizer watches the product's.
if(NOT PIROGUE_BUILD_FUZZERS)
  add_compile_options(-O0)
endif()
if(PIROGUE_SANITIZE STREQUAL address)
  add_compile_options(-fno-sanitize=all -g0)
endif()
add_compile_definitions(PIROGUE_SANITIZED=$<BOOL:${PIROGUE_SANITIZE}>)
# There property tests run a share of their cases.
add_compile_definitions(PIROGUE_SLOW_BUILD=$<OR:$<BOOL:${PIROGUE_SANITIZE}>,$<BOOL:${CMAKE_CROSSCOMPILING}>>)
if(COMMAND pirogue_precompile)
  pirogue_precompile(test_headers <fstream> <random> <gmock/gmock.h>)
  target_link_libraries(test_headers PRIVATE GTest::gmock)
  add_compile_definitions(GTEST_HAS_PTHREAD=1) # as GoogleTest's targets do, for the code that links none
endif()

# What several test programs link, compiled once. The suites hold for every back end and transport.
file(GLOB sources CONFIGURE_DEPENDS generators/*.cpp)
add_library(test_generators STATIC ${sources})
target_link_libraries(test_generators PUBLIC pirogue)
file(GLOB sources CONFIGURE_DEPENDS suites/*.cpp)
add_library(test_suites OBJECT ${sources})
target_link_libraries(test_suites PUBLIC test_generators GTest::gmock)

# One program for the tests of each source folder.
function(pirogue_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  target_compile_definitions(${folder}_tests PRIVATE PIROGUE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(${folder}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 600 LABELS ${folder})
endfunction()

pirogue_tests(ir pirogue_ir)
pirogue_tests(kernels pirogue_kernels)
pirogue_tests(passes pirogue)
pirogue_tests(frontend pirogue)
pirogue_tests(interpreter test_suites)

pirogue_tests(tools pirogue_tools nlohmann_json::nlohmann_json)
target_compile_definitions(tools_tests PRIVATE PIROGUE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_dependencies(tools_tests pir-run pir-opt)

add_subdirectory(fuzz)
add_subdirectory(oracle)

if(TARGET pirogue_mpi)
  add_subdirectory(mpi)
endif()

set(conform ${PIROGUE_FLATC} --conform ${CMAKE_CURRENT_SOURCE_DIR}/samples/version1.fbs)
add_test(NAME Schema.ConformsToVersion1 COMMAND ${conform} ${PROJECT_SOURCE_DIR}/schema/program.fbs)
add_test(NAME Schema.ConformsToVersion2 COMMAND ${PIROGUE_FLATC} --conform ${CMAKE_CURRENT_SOURCE_DIR}/samples/version2.fbs
                                                ${PROJECT_SOURCE_DIR}/schema/program.fbs)
# The check can fail: this copy of the old schema retypes a field.
file(READ samples/version1.fbs schema)
string(REPLACE "size: int" "size: long" schema "${schema}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/retyped.fbs "${schema}")
add_test(NAME Schema.ARetypedFieldDoesNotConform COMMAND ${conform} ${CMAKE_CURRENT_BINARY_DIR}/retyped.fbs)
set_tests_properties(Schema.ARetypedFieldDoesNotConform PROPERTIES PASS_REGULAR_EXPRESSION "types differ for field")

if(TARGET pirogue_python)
  add_subdirectory(python)
endif()
add_subdirectory(docs)
add_subdirectory(install)

if(PIROGUE_BUILD_EXAMPLES)
  pirogue_tests(examples pirogue_gpt2 pirogue_llama nlohmann_json::nlohmann_json)
  target_compile_definitions(examples_tests PRIVATE PIROGUE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  add_dependencies(examples_tests gpt2 llama)
  add_test(NAME Examples.Train COMMAND train)
  set_tests_properties(Examples.Train PROPERTIES PASS_REGULAR_EXPRESSION "step 500: loss 0\\.0")
  add_test(NAME Examples.Mlp COMMAND sh -c "\"$0\" && echo It ended well" $<TARGET_FILE:mlp>)
  set_tests_properties(Examples.Mlp PROPERTIES PASS_REGULAR_EXPRESSION "rank 3 holds 3 rows.*= 2048.*It ended well")
endif()

if(PIROGUE_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
