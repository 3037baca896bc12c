idlegate_module(hub
  SOURCES event_hub.cc inbox.cc
  USES idlegate_auth idlegate_events idlegate_presence)
