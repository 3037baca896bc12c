idlegate_module(presence
  SOURCES local_directory.cc presence.cc
  USES idlegate_events)
