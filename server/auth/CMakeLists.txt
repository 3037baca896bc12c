idlegate_module(auth
  SOURCES auth_hook.cc auth_messages.cc
  USES idlegate_events nlohmann_json::nlohmann_json)
