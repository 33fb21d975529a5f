pirogue_library(pirogue_kernels HOT USES pirogue_ir Threads::Threads PRIVATE hwy::hwy Eigen3::Eigen)
# Highway includes this one again for each instruction set.
set_source_files_properties(cpu/tuned/vector_kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
