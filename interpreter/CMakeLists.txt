pirogue_library(pirogue_interpreter USES pirogue_passes pirogue_kernels PRIVATE ${CMAKE_DL_LIBS})
