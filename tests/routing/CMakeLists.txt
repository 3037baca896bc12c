idlegate_test(routing
  SOURCES request_target_test.cc route_choice_test.cc route_table_test.cc
  USES idlegate_routing)
