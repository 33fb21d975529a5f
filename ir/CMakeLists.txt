pirogue_library(pirogue_ir USES fmt::fmt PRIVATE pirogue_schema)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS PIROGUE_VERSION="${PROJECT_VERSION}")
