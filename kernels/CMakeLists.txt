pirogue_library(pirogue_kernels HOT USES Threads::Threads PRIVATE hwy::hwy Eigen3::Eigen)
