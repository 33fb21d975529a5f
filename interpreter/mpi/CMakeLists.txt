# libpirogue_mpi.so, which is loaded only under a launcher. So the tools start without MPI, and need none.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(pirogue_mpi MODULE ${sources})
target_link_libraries(pirogue_mpi PRIVATE pirogue_interpreter MPI::MPI_CXX)
set_target_properties(pirogue_mpi PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_options(pirogue_mpi PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
