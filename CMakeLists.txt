cmake_minimum_required(VERSION 3.25)
project(idlegate VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "Heartbeat and session-timeout gateway")

# A project that embeds this one wants the timer alone, without the server's packages.
if(NOT PROJECT_IS_TOP_LEVEL)
  add_subdirectory(timer)
  return()
endif()

option(BUILD_TESTING "Build the tests" ON)
option(IDLEGATE_BENCHMARKS "Build the benchmarks" OFF)
option(IDLEGATE_FUZZ "Build the fuzzers, which need Clang" OFF)
option(IDLEGATE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wold-style-cast
    -Wnon-virtual-dtor -Woverloaded-virtual -Wimplicit-fallthrough -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND warnings -Wno-restrict)  # Falsely raised by "x" + std::string when optimising.
endif()
if(IDLEGATE_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)

# One static library for each module: idlegate_module(net SOURCES a.cc USES idlegate::timer)
function(idlegate_module name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  add_library(idlegate_${name} STATIC ${arg_SOURCES})
  target_include_directories(idlegate_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(idlegate_${name} PUBLIC ${arg_USES})
endfunction()

add_subdirectory(timer)
add_subdirectory(config)
add_subdirectory(server)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
