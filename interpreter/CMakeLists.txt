pirogue_library(pirogue_interpreter USES pirogue_passes pirogue_kernels PRIVATE ${CMAKE_DL_LIBS})

if(MPI_CXX_FOUND)
  add_subdirectory(mpi)
endif()
