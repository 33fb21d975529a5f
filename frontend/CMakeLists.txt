pirogue_library(pirogue_frontend USES pirogue_ir PRIVATE nlohmann_json::nlohmann_json ${MINIZIP_LIBRARY})
target_include_directories(pirogue_frontend SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${MINIZIP_INCLUDE_DIR})
