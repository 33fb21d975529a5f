pirogue_library(pirogue_interpreter USES pirogue_passes pirogue_kernels pirogue_frontend
                PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# The page of `--report html` is built into the program.
file(GLOB page_files CONFIGURE_DEPENDS inspect/report/*.html inspect/report/*.css inspect/report/*.js)
add_custom_command(OUTPUT page.inc DEPENDS ${page_files} inspect/report/embed.cmake
                   COMMAND ${CMAKE_COMMAND} -D PAGE=${CMAKE_CURRENT_SOURCE_DIR}/inspect/report/page.html -D OUTPUT=page.inc
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/inspect/report/embed.cmake)
add_custom_target(pirogue_page DEPENDS page.inc)
add_dependencies(pirogue_interpreter pirogue_page)
target_include_directories(pirogue_interpreter PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

if(MPI_CXX_FOUND)
  add_subdirectory(mpi)
endif()
