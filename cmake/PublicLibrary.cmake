# What a user links: all the folders' libraries as one shared library, behind the public headers alone. So a user
# needs none of the dependencies' headers, and may use other versions of them.

add_library(pirogue_shared SHARED)
foreach(part ir kernels passes frontend interpreter)
  target_sources(pirogue_shared PRIVATE $<TARGET_OBJECTS:pirogue_${part}>)
endforeach()
target_link_libraries(pirogue_shared PRIVATE pirogue)
target_include_directories(pirogue_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                    $<INSTALL_INTERFACE:include>)
target_compile_features(pirogue_shared INTERFACE cxx_std_20)
target_link_options(pirogue_shared PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                                           LINKER:-Bsymbolic-functions)
# Sources are compatible between releases, but programs must be compiled again for a new minor version.
set_target_properties(pirogue_shared PROPERTIES OUTPUT_NAME pirogue EXPORT_NAME pirogue VERSION ${PROJECT_VERSION}
                                                SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_library(Pirogue::pirogue ALIAS pirogue_shared)
set_target_properties(pirogue_shared PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
