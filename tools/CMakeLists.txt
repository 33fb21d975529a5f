file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(pir_run|pir_opt|op_reference)\\.cpp$")
add_library(pirogue_tools STATIC ${sources})
target_link_libraries(pirogue_tools PUBLIC pirogue PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

# The page of `--report html` is built into the program.
file(GLOB page_files CONFIGURE_DEPENDS report/*.html report/*.css report/*.js)
add_custom_command(OUTPUT page.inc DEPENDS ${page_files} report/embed.cmake
                   COMMAND ${CMAKE_COMMAND} -D PAGE=${CMAKE_CURRENT_SOURCE_DIR}/report/page.html -D OUTPUT=page.inc
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/report/embed.cmake)
add_custom_target(pirogue_page DEPENDS page.inc)
file(GLOB report_sources CONFIGURE_DEPENDS report/*.cpp)
add_library(pirogue_report STATIC ${report_sources})
add_dependencies(pirogue_report pirogue_page)
target_include_directories(pirogue_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(pirogue_report PUBLIC pirogue_tools PRIVATE nlohmann_json::nlohmann_json)

add_executable(pir-run pir_run.cpp)
add_executable(pir-opt pir_opt.cpp)
target_link_libraries(pir-run PRIVATE pirogue_tools)
target_link_libraries(pir-opt PRIVATE pirogue_report)
if(TARGET pirogue_mpi)
  add_dependencies(pir-run pirogue_mpi)
endif()

# Writes docs/ops.md. It is for developers, and is not installed.
add_executable(op-reference op_reference.cpp)
target_link_libraries(op-reference PRIVATE pirogue_kernels)
target_compile_options(op-reference PRIVATE -O0)
