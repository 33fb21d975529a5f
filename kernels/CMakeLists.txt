pirogue_library(pirogue_kernels HOT USES pirogue_ir Threads::Threads PRIVATE hwy::hwy Eigen3::Eigen)
