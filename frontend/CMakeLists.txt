pirogue_library(pirogue_frontend USES pirogue_ir PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(pirogue_frontend SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
