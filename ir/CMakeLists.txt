pirogue_library(pirogue_ir USES fmt::fmt PRIVATE pirogue_schema)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS PIROGUE_VERSION="${PROJECT_VERSION}")
target_include_directories(pirogue_ir SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
# All of a model's weights pass through it.
set_source_files_properties(checksum.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
