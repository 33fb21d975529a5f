# README.md, beside this file, says how the docs are checked.

set(root ${PROJECT_SOURCE_DIR})
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# docs/ops.md is made from the ops' declarations, whose examples have tests of their own.
add_custom_target(op-docs COMMAND op-reference > ${root}/docs/ops.md)
add_test(NAME Docs.OpReferenceIsCurrent
         COMMAND sh -c "\"$0\" | diff -u \"$1\" - || { echo 'Run: ./dev build op-docs'; exit 1; }"
                 $<TARGET_FILE:op-reference> ${root}/docs/ops.md)

# The pages run the examples too.
if(NOT PIROGUE_BUILD_EXAMPLES)
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.md ${root}/docs/*.md ${root}/schema/*.md
     ${root}/tests/*/*.md)
add_test(NAME Docs.Names COMMAND ${here}/check-names ${PROJECT_BINARY_DIR} ${pages} WORKING_DIRECTORY ${root})
add_test(NAME Docs.PlantedErrors COMMAND ${here}/planted-errors ${PROJECT_BINARY_DIR} WORKING_DIRECTORY ${root})
list(REMOVE_ITEM pages docs/ops.md)

list(TRANSFORM pages PREPEND ${root}/ OUTPUT_VARIABLE page_files)
add_custom_command(OUTPUT pages.inc DEPENDS extract-cpp markdown.sh ${page_files} WORKING_DIRECTORY ${root}
                   COMMAND ${here}/extract-cpp ${CMAKE_CURRENT_BINARY_DIR}/pages.inc ${pages})
add_custom_target(pirogue_doc_code DEPENDS pages.inc)
add_executable(cpp_blocks cpp_blocks.cpp)
target_link_libraries(cpp_blocks PRIVATE Pirogue::pirogue)
target_include_directories(cpp_blocks PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(cpp_blocks PRIVATE -Wno-unused)
set_target_properties(cpp_blocks PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
set_target_properties(cpp_blocks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(cpp_blocks pirogue_doc_code pir-run pir-opt gpt2 llama op-reference)

set(environment MPIEXEC=)
if(TARGET pirogue_mpi)
  target_link_libraries(cpp_blocks PRIVATE MPI::MPI_CXX)
  target_compile_definitions(cpp_blocks PRIVATE PIROGUE_DOCS_WITH_MPI)
  get_directory_property(mpi_settings DIRECTORY ../mpi DEFINITION mpi_settings)
  set(environment MPIEXEC=${MPIEXEC_EXECUTABLE} ${mpi_settings})
endif()

if(TARGET pirogue_python)
  get_directory_property(python_settings DIRECTORY ../python DEFINITION python_settings)
  list(APPEND environment PYTHON=${PIROGUE_PYTHON} ${python_settings})
endif()

foreach(page ${pages})
  add_test(NAME Docs.Blocks/${page} COMMAND ${here}/check-blocks ${PROJECT_BINARY_DIR} ${page}
           WORKING_DIRECTORY ${root})
  set_tests_properties(Docs.Blocks/${page} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()
