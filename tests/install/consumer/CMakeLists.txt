# A project outside Pirogue's. It takes an installed Pirogue, or fetches the one at PIROGUE_URL.
cmake_minimum_required(VERSION 3.22)
project(Consumer CXX)

if(PIROGUE_URL)
  include(FetchContent)
  FetchContent_Declare(Pirogue GIT_REPOSITORY ${PIROGUE_URL} GIT_TAG main)
  FetchContent_MakeAvailable(Pirogue)
else()
  find_package(Pirogue 0.1 REQUIRED) # as the first release's users ask for it
  find_package(Pirogue 0.2 REQUIRED)
endif()

# Each client was written against a release, and is never edited.
enable_testing()
file(GLOB clients ../client_*.cpp)
foreach(client ${clients})
  get_filename_component(name ${client} NAME_WE)
  add_executable(${name} ${client})
  target_link_libraries(${name} PRIVATE Pirogue::pirogue)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
