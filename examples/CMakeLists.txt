foreach(example mlp train)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE Pirogue::pirogue)
  set_target_properties(${example} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endforeach()

find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

add_library(pirogue_examples STATIC common/checkpoint.cpp common/decoder.cpp common/generation.cpp common/tokenizer.cpp
                                    common/tokenizer_files.cpp common/fine_tuning.cpp common/words.cpp)
target_include_directories(pirogue_examples SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(pirogue_examples PUBLIC pirogue PRIVATE pirogue_tools nlohmann_json::nlohmann_json ${UTF8PROC_LIBRARY})

add_library(pirogue_gpt2 STATIC gpt2/model.cpp gpt2/model_files.cpp)
target_link_libraries(pirogue_gpt2 PUBLIC pirogue_examples PRIVATE nlohmann_json::nlohmann_json)

add_executable(gpt2 gpt2/main.cpp)
target_link_libraries(gpt2 PRIVATE pirogue_gpt2 CLI11::CLI11)

add_library(pirogue_llama STATIC llama/config.cpp llama/model.cpp llama/sampling.cpp)
target_link_libraries(pirogue_llama PUBLIC pirogue_examples PRIVATE nlohmann_json::nlohmann_json)

add_executable(llama llama/main.cpp)
target_link_libraries(llama PRIVATE pirogue_llama CLI11::CLI11)
