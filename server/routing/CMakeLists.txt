idlegate_module(routing
  SOURCES address_shares.cc admission_limiter.cc listener_set.cc stats.cc
  USES idlegate_upstream)
