# The sources of one folder are compiled as one file. Most of a source's cost is the headers that it shares with its
# neighbours, so a whole build, and clang-tidy, take a fraction of the time. The price: a file-local name must be
# unique in its folder, and an edit compiles the folder again. -DCMAKE_UNITY_BUILD=OFF goes file by file.

if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

function(pirogue_group_of source result)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  string(MAKE_C_IDENTIFIER ${folder} group)
  set(${result} ${group} PARENT_SCOPE)
endfunction()

# Replaces a list of .cu files by one file for each folder. CMake can do so itself only from 3.31 on.
function(pirogue_join_cuda_sources list)
  if(NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  set(groups "")
  set(joined "")
  foreach(source ${${list}})
    pirogue_group_of(${source} group)
    list(APPEND groups ${group})
    string(APPEND includes_of_${group} "#include \"${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES groups)
  foreach(group ${groups})
    file(CONFIGURE OUTPUT unity_${group}.cu CONTENT "${includes_of_${group}}")
    list(APPEND joined ${CMAKE_CURRENT_BINARY_DIR}/unity_${group}.cu)
  endforeach()
  set_source_files_properties(${joined} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set(${list} ${joined} PARENT_SCOPE)
endfunction()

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
    pirogue_group_of(${source} group)
    # The families of CUDA kernels are small, and only nvcc is slow enough to take them apart.
    string(REGEX REPLACE "^kernels_cuda_(elementwise|images|movement|reductions|runtime|sequences|training)$" kernels_cuda group ${group})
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
