idlegate_module(hub
  SOURCES event_hub.cc event_state.cc inbox.cc state_v1.cc
  USES idlegate_auth idlegate_events idlegate_presence)
