# The sources of one folder are compiled as one file. Most of a source's cost is the headers that it shares with its
# neighbours, so a whole build, and clang-tidy, take a fraction of the time. The price: a file-local name must be
# unique in its folder, and an edit compiles the folder again. -DCMAKE_UNITY_BUILD=OFF goes file by file.

if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
if(NOT CMAKE_UNITY_BUILD)
  return()
endif()

# GCC takes an included source for a header, in which a file-local type is suspect.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

function(pirogue_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  get_property(home TARGET ${target} PROPERTY SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.(cpp|cu)$")
  if(NOT sources MATCHES ";")
    return()
  endif()
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home} NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

function(pirogue_group_targets_under directory)
  get_property(targets DIRECTORY ${directory} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    pirogue_group_by_folder(${target})
  endforeach()
  get_property(subdirectories DIRECTORY ${directory} PROPERTY SUBDIRECTORIES)
  foreach(subdirectory ${subdirectories})
    pirogue_group_targets_under(${subdirectory})
  endforeach()
endfunction()

cmake_language(DEFER CALL pirogue_group_targets_under ${PROJECT_SOURCE_DIR})
