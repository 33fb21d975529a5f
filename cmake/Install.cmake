# `cmake --install` and CPack. Each plug-in is a component, and so a Debian package, of its own.

include(CMakePackageConfigHelpers)

# Always lib/, whatever the distribution's habit: the tools look for the plug-ins in ../lib.
install(TARGETS pirogue_shared EXPORT Pirogue LIBRARY DESTINATION lib COMPONENT core)
install(DIRECTORY include/pirogue DESTINATION include COMPONENT core)
install(EXPORT Pirogue NAMESPACE Pirogue:: FILE PirogueConfig.cmake DESTINATION lib/cmake/Pirogue COMPONENT core)
write_basic_package_version_file(PirogueConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/PirogueConfigVersion.cmake DESTINATION lib/cmake/Pirogue COMPONENT core)
install(FILES README.md LICENSE DESTINATION share/doc/pirogue COMPONENT core)
install(DIRECTORY docs DESTINATION share/doc/pirogue COMPONENT core)

add_custom_target(pirogue_installed) # builds all that is installed
add_dependencies(pirogue_installed pirogue_shared)
if(PIROGUE_BUILD_TOOLS)
  add_dependencies(pirogue_installed pir-run pir-opt)
  install(TARGETS pir-run pir-opt RUNTIME DESTINATION bin COMPONENT core)
endif()

set(CPACK_COMPONENTS_ALL core)
foreach(plugin mpi cuda)
  if(TARGET pirogue_${plugin})
    # CUDA, and a cluster's MPI, often lie where the loader does not look.
    set_target_properties(pirogue_${plugin} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS pirogue_${plugin} LIBRARY DESTINATION lib COMPONENT ${plugin})
    add_dependencies(pirogue_installed pirogue_${plugin})
    list(APPEND CPACK_COMPONENTS_ALL ${plugin})
  endif()
endforeach()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME pirogue)
set(CPACK_PACKAGE_FILE_NAME pirogue-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Pirogue maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runs a tensor program on many ranks as if on one")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_CORE_PACKAGE_NAME pirogue)
set(CPACK_DEBIAN_CORE_DESCRIPTION "The C++ library with its headers, pir-run and pir-opt.")
set(CPACK_DEBIAN_CORE_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MPI_DESCRIPTION "The plug-in that makes each process of an MPI job a rank.")
set(CPACK_DEBIAN_MPI_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "pirogue (= ${PROJECT_VERSION})")
# NVIDIA's libraries come in too many ways for a package to name them.
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The CUDA back end. It needs cuBLAS and cuDNN, and NCCL for several GPUs.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "pirogue (= ${PROJECT_VERSION})")
include(CPack)
