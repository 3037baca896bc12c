idlegate_test(timer SOURCES front_end_test.cc memory_test.cc model_test.cc USES idlegate::timer)
idlegate_test(timer_threads THREADED SOURCES threads_test.cc triggers_test.cc USES idlegate::timer)

function(timer_example name output)
  add_executable(example_${name} ${PROJECT_SOURCE_DIR}/timer/examples/${name}.cc)
  target_link_libraries(example_${name} PRIVATE idlegate::timer)
  # A unity file would lie outside the reach of the examples' own .clang-tidy.
  set_target_properties(example_${name} PROPERTIES UNITY_BUILD OFF)
  add_test(NAME timer_example_${name} COMMAND example_${name})
  set_tests_properties(timer_example_${name} PROPERTIES PASS_REGULAR_EXPRESSION "^${output}\n$")
endfunction()
timer_example(epoll_loop "one second\ntwo seconds")
timer_example(cooldown "fireball\ncooling down\nready\nfireball")
timer_example(unpaid_order "order 1: paid\norder 2: cancelled\norder 2: too late to pay")
timer_example(periodic_job "run 1\nrun 2\nrun 3")

# These build another project, which could not link a library that has a sanitizer in it.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  foreach(way find_package fetch_content)
    add_test(NAME timer_${way} COMMAND ${CMAKE_COMMAND} -DWAY=${way}
      -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR} -DCXX=${CMAKE_CXX_COMPILER}
      "-DGENERATOR=${CMAKE_GENERATOR}" -P ${CMAKE_CURRENT_SOURCE_DIR}/consumer/run.cmake)
  endforeach()
endif()
