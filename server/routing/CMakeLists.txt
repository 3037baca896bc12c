idlegate_module(routing
  SOURCES address_shares.cc admission_limiter.cc listener.cc listener_set.cc route_choice.cc
          route_table.cc stats.cc
  USES idlegate_upstream)
