# The Python package. For a wheel it is installed, with the library and the tools inside it. Otherwise it is put
# together in the build folder's python/, which is for PYTHONPATH.

if(PIROGUE_PYTHON)
  set(Python_EXECUTABLE ${PIROGUE_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(pirogue_python NB_DOMAIN pirogue NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(pirogue_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(pirogue_python PRIVATE pirogue_shared)
set(package ${CMAKE_CURRENT_BINARY_DIR}/pirogue)
set_target_properties(pirogue_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                                INSTALL_RPATH $ORIGIN/lib DISABLE_PRECOMPILE_HEADERS ON)
# nanobind's own sources, which are not written to be joined, nor ours to lint.
get_property(targets DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^nanobind")
set_target_properties(${targets} PROPERTIES UNITY_BUILD OFF DISABLE_PRECOMPILE_HEADERS ON EXPORT_COMPILE_COMMANDS OFF)

if(SKBUILD)
  # A wheel cannot hold the links that go with a version.
  set_property(TARGET pirogue_shared PROPERTY VERSION)
  set_property(TARGET pirogue_shared PROPERTY SOVERSION)
  install(TARGETS pirogue_python LIBRARY DESTINATION . COMPONENT python)
  install(TARGETS pirogue_shared pir-run pir-opt RUNTIME DESTINATION bin COMPONENT python LIBRARY DESTINATION lib COMPONENT python)
  foreach(plugin pirogue_mpi pirogue_cuda)
    if(TARGET ${plugin})
      install(TARGETS ${plugin} LIBRARY DESTINATION lib COMPONENT python)
    endif()
  endforeach()
  return()
endif()

file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS pirogue/*.py pirogue/*.pyi pirogue/py.typed)
foreach(file ${files} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
add_dependencies(pirogue_python pir-run pir-opt)
