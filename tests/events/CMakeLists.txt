idlegate_test(events THREADED
  SOURCES auth_messages_test.cc handoff_test.cc hub_rig.cc journal_test.cc line_writer_test.cc
          log_rig.cc log_test.cc presence_test.cc refusal_judge_test.cc
  USES idlegate_handoff sim_rig)
target_compile_definitions(events_test PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
