file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(pir_run|pir_opt|op_reference)\\.cpp$")
add_library(pirogue_tools STATIC ${sources})
target_link_libraries(pirogue_tools PUBLIC pirogue PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(pir-run pir_run.cpp)
add_executable(pir-opt pir_opt.cpp)
target_link_libraries(pir-run PRIVATE pirogue_tools)
target_link_libraries(pir-opt PRIVATE pirogue_tools)
if(TARGET pirogue_mpi)
  add_dependencies(pir-run pirogue_mpi)
endif()

# Writes docs/ops.md. It is for developers, and is not installed.
add_executable(op-reference op_reference.cpp)
target_link_libraries(op-reference PRIVATE pirogue_kernels)
