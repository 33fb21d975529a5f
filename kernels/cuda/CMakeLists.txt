# The .cpp files bind ops, and the .cu files hold the device code. The tests link the same binders with the
# device code compiled for the host.
file(GLOB_RECURSE binder_sources CONFIGURE_DEPENDS *.cpp)
add_library(pirogue_cuda_binders OBJECT ${binder_sources})
target_link_libraries(pirogue_cuda_binders PUBLIC pirogue_kernels pirogue_cuda_headers)

file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS *.cu)
pirogue_join_cuda_sources(device_sources)
add_library(pirogue_cuda_device_code OBJECT ${device_sources})
target_include_directories(pirogue_cuda_device_code PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
# clang-tidy cannot read nvcc's commands. It reads those of the emulation.
set_target_properties(pirogue_cuda_device_code PROPERTIES EXPORT_COMPILE_COMMANDS OFF DISABLE_PRECOMPILE_HEADERS ON)

# Whoever links it adds a CUDA runtime.
add_library(pirogue_cuda_kernels STATIC $<TARGET_OBJECTS:pirogue_cuda_binders>
                                        $<TARGET_OBJECTS:pirogue_cuda_device_code>)
target_link_libraries(pirogue_cuda_kernels PUBLIC pirogue_kernels pirogue_cuda_headers
                                           PRIVATE CUDA::cublasLt ${PIROGUE_CUDNN_LIBRARY})
set_target_properties(pirogue_cuda_kernels PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
