add_executable(run-inputs run_inputs.cpp)
target_link_libraries(run-inputs PRIVATE pirogue_frontend pirogue_interpreter)
