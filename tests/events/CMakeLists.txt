idlegate_test(events THREADED
  SOURCES auth_messages_test.cc backlog_test.cc handoff_test.cc hub_rig.cc journal_test.cc
          line_writer_test.cc presence_test.cc
  USES idlegate_hub sim_rig)
target_compile_definitions(events_test PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
