file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(pir_run|pir_opt|op_reference)\\.cpp$")
add_library(pirogue_tools STATIC ${sources})
target_link_libraries(pirogue_tools PUBLIC pirogue PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(pir-run pir_run.cpp)
target_link_libraries(pir-run PRIVATE pirogue_tools)

# pir-run has the library in it, to start sooner. A third copy would make the install half as large again.
add_executable(pir-opt pir_opt.cpp $<TARGET_OBJECTS:pirogue_tools>)
target_include_directories(pir-opt PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(pir-opt PRIVATE pirogue_shared fmt::fmt)
set_target_properties(pir-opt PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
if(TARGET pirogue_mpi)
  add_dependencies(pir-run pirogue_mpi)
endif()

# Writes docs/ops.md. It is for developers, and is not installed.
add_executable(op-reference op_reference.cpp)
target_link_libraries(op-reference PRIVATE pirogue_kernels)
