idlegate_test(handoff
  SOURCES format_1_framing_test.cc format_test.cc old_processes_test.cc samples.cc socket_test.cc
  USES idlegate_handoff)
target_compile_definitions(handoff_test PRIVATE SAMPLE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
