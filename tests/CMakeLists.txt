find_package(doctest REQUIRED)
add_library(test_main OBJECT main.cc)
target_link_libraries(test_main PUBLIC doctest::doctest)
target_compile_definitions(test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

# One doctest program for each module. THREADED ones also run under ThreadSanitizer.
function(idlegate_test name)
  cmake_parse_arguments(arg "THREADED" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE test_main ${arg_USES})
  add_test(NAME ${name} COMMAND ${name}_test)
  if(arg_THREADED)
    set_tests_properties(${name} PROPERTIES LABELS threaded)
    add_dependencies(threaded_tests ${name}_test)
  endif()
endfunction()
add_custom_target(threaded_tests)

add_subdirectory(protocol)

if(IDLEGATE_BENCHMARKS)
  add_subdirectory(bench)
endif()
