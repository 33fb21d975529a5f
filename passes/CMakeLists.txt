pirogue_library(pirogue_passes USES pirogue_ir)
