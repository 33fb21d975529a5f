pirogue_library(pirogue_ir USES fmt::fmt PRIVATE pirogue_schema)
