idlegate_test(outbound SOURCES name_watch_test.cc USES idlegate_outbound)
