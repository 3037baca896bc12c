idlegate_test(session SOURCES liveness_test.cc session_test.cc USES idlegate_session)
