# The standard library and fmt are parsed once for the product, and once more, with GoogleTest, for the tests. A
# target that has flags of its own, or must show that the public headers suffice, sets DISABLE_PRECOMPILE_HEADERS.
# clang-tidy reads the sources without this, so a missing include is still found.

if(NOT PROJECT_IS_TOP_LEVEL OR PIROGUE_BUILD_FUZZERS)
  return()
endif()

set(pirogue_common_headers
    <algorithm> <array> <chrono> <cmath> <complex> <deque> <filesystem> <functional> <map> <memory> <mutex> <numeric>
    <optional> <set> <span> <string> <thread> <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h>)

# pirogue_precompile(<name> <header>...) serves the targets of this folder and of those under it.
function(pirogue_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_precompile_headers(${name} PRIVATE ${pirogue_common_headers} ${ARGN})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  set_property(DIRECTORY PROPERTY PIROGUE_PRECOMPILED ${name})
endfunction()

function(pirogue_reuse_headers_under directory name)
  get_property(own DIRECTORY ${directory} PROPERTY PIROGUE_PRECOMPILED)
  if(own)
    set(name ${own})
  endif()
  get_property(targets DIRECTORY ${directory} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_property(type TARGET ${target} PROPERTY TYPE)
    get_property(is_disabled TARGET ${target} PROPERTY DISABLE_PRECOMPILE_HEADERS)
    if(NOT type MATCHES "INTERFACE|UTILITY" AND NOT is_disabled AND NOT target STREQUAL name)
      target_precompile_headers(${target} REUSE_FROM ${name})
    endif()
  endforeach()
  get_property(subdirectories DIRECTORY ${directory} PROPERTY SUBDIRECTORIES)
  foreach(subdirectory ${subdirectories})
    pirogue_reuse_headers_under(${subdirectory} ${name})
  endforeach()
endfunction()

pirogue_precompile(pirogue_headers)
cmake_language(DEFER CALL pirogue_reuse_headers_under ${PROJECT_SOURCE_DIR} "")
