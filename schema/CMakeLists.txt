set(header ${CMAKE_CURRENT_BINARY_DIR}/program_generated.h)
add_custom_command(
  OUTPUT ${header}
  COMMAND ${PIROGUE_FLATC} --cpp --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/program.fbs
  DEPENDS program.fbs)
add_library(pirogue_schema INTERFACE ${header})
target_include_directories(pirogue_schema SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(pirogue_schema INTERFACE flatbuffers::flatbuffers)
