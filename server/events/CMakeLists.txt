pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET GLOBAL hiredis)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS redis/cluster.lua)
file(READ redis/cluster.lua cluster_script)
configure_file(redis/cluster_script.h.in cluster_script.h @ONLY)

idlegate_module(events
  SOURCES auth_hook.cc auth_messages.cc backlog.cc event_format.cc event_hub.cc
          history.cc inbox.cc journal.cc json_writer.cc line_writer.cc local_directory.cc
          pipeline.cc presence.cc stdout_sink.cc webhook_signer.cc webhook_sink.cc
          redis/change_queue.cc redis/cluster_directory.cc redis/connection.cc redis/link.cc
          redis/redis_sink.cc redis/broadcast_codec.cc
  USES idlegate_config idlegate_outbound idlegate_protocol nlohmann_json::nlohmann_json
       spdlog::spdlog OpenSSL::Crypto PkgConfig::hiredis)
target_include_directories(idlegate_events PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
