# The plug-in has its own copy of the libraries and of the CUDA runtime, and exports two functions.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(pirogue_cuda MODULE ${sources})
target_link_libraries(pirogue_cuda PRIVATE pirogue_interpreter pirogue_cuda_kernels CUDA::cudart_static
                                           ${CMAKE_DL_LIBS})
target_link_options(pirogue_cuda PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
