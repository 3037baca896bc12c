# Another project that uses the library: from a git URL if it is given one, else as installed.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(idlegate GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(idlegate)
else()
  find_package(idlegate 0.1 REQUIRED)
endif()

add_executable(consumer ${EXAMPLE})
target_link_libraries(consumer PRIVATE idlegate::timer)
