file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(pir_run|pir_opt|op_reference)\\.cpp$")
add_library(pirogue_tools STATIC ${sources})
target_link_libraries(pirogue_tools PUBLIC pirogue PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

# They link the shared library: a copy in each would make the install three times as large.
foreach(tool run opt)
  add_executable(pir-${tool} pir_${tool}.cpp $<TARGET_OBJECTS:pirogue_tools>)
  target_include_directories(pir-${tool} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(pir-${tool} PRIVATE pirogue_shared fmt::fmt)
  set_target_properties(pir-${tool} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
endforeach()
if(TARGET pirogue_mpi)
  add_dependencies(pir-run pirogue_mpi)
endif()

# Writes docs/ops.md. It is for developers, and is not installed.
add_executable(op-reference op_reference.cpp)
target_link_libraries(op-reference PRIVATE pirogue_kernels)
