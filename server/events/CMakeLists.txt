find_package(CURL 7.87 REQUIRED)

idlegate_module(events
  SOURCES auth_hook.cc auth_messages.cc backlog.cc curl_driver.cc event_format.cc event_hub.cc
          history.cc inbox.cc journal.cc json_writer.cc line_writer.cc local_directory.cc
          pipeline.cc presence.cc stdout_sink.cc webhook_sink.cc
  USES idlegate_config idlegate_protocol nlohmann_json::nlohmann_json spdlog::spdlog
       OpenSSL::Crypto CURL::libcurl)
