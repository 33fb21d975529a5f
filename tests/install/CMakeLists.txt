# Pirogue as a project outside the checkout meets it. `fresh-root` goes further, and is run by hand.

# The frozen clients are built here too, so that clang-tidy and the sanitizers see them.
file(GLOB clients CONFIGURE_DEPENDS client_*.cpp)
foreach(client ${clients})
  get_filename_component(name ${client} NAME_WE)
  add_executable(${name} ${client})
  target_link_libraries(${name} PRIVATE Pirogue::pirogue)
  set_target_properties(${name} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(TARGET pirogue_mpi)
    target_link_libraries(${name} PRIVATE MPI::MPI_CXX)
    target_compile_definitions(${name} PRIVATE PIROGUE_CLIENT_WITH_MPI)
    get_directory_property(mpi_settings DIRECTORY ../mpi DEFINITION mpi_settings)
    add_test(NAME Compatibility.${name}.UnderMpirun COMMAND ${MPIEXEC_EXECUTABLE} -n 3 $<TARGET_FILE:${name}>)
    set_tests_properties(Compatibility.${name}.UnderMpirun PROPERTIES ENVIRONMENT "${mpi_settings}" PROCESSORS 3
                                                                      TIMEOUT 600)
  endif()
  add_test(NAME Compatibility.${name} COMMAND ${name})
endforeach()

if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT PIROGUE_SANITIZE)
  add_test(NAME Install.FindPackage COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/find-package ${PROJECT_BINARY_DIR})
  add_test(NAME Install.FetchContent COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fetch-content)
  set_tests_properties(Install.FindPackage Install.FetchContent
                       PROPERTIES TIMEOUT 600 ENVIRONMENT "CMAKE_GENERATOR=${CMAKE_GENERATOR}") # make may be absent
endif()
