# Compiler settings, and the one way in which a source folder becomes a library.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT PIROGUE_SANITIZE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# A project that takes this one in often sets no build type, and still wants a fast library.
set(pirogue_is_release $<CONFIG:Release>)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(pirogue_is_release 1)
  add_compile_definitions(NDEBUG)
endif()
# Only HOT libraries get the full optimiser: it would double the build time of the others.
add_compile_options($<$<AND:$<COMPILE_LANGUAGE:CXX>,${pirogue_is_release}>:-O1>)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The libraries also go into the plug-ins, and into a user's own shared library.
# Programs are compiled in the same way, so that they can share a precompiled header with them.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fPIC;-pthread>" $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fPIC>)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
# Arm's baseline has fused multiply-adds, with which the plain kernels would round otherwise than Paddle's.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-Wno-psabi>")
endif()
# A plug-in then takes from the libraries only what it calls.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-ffunction-sections>)
add_link_options(LINKER:--gc-sections)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Declarations use designated initialisers that leave most fields at their defaults.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-Wno-sign-compare>")
if(PIROGUE_WARNINGS_AS_ERRORS)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()

# pirogue_library(<name> [HOT] [USES <public deps>...] [PRIVATE <private deps>...])
# Builds every source under the current folder, but for the plug-ins' in cuda/ and mpi/. A HOT library holds
# the loops that a run spends its time in.
function(pirogue_library name)
  cmake_parse_arguments(ARG "HOT" "" "USES;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB_RECURSE plugin_sources cuda/*.cpp mpi/*.cpp)
  list(REMOVE_ITEM sources ${plugin_sources})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                            $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_link_libraries(${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
  if(ARG_HOT)
    target_compile_options(${name} PRIVATE $<${pirogue_is_release}:-O2 -ftree-vectorize> -fno-math-errno)
    set_target_properties(${name} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endif()
endfunction()
