pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
find_package(CURL REQUIRED)

set(page_entries "")
foreach(name index.html icon.svg style.css api.js chart.js feed.js main.js overview.js sessions.js
        view.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  file(READ page/${name} text)
  string(APPEND page_entries "      {\"${name}\", R\"page(${text})page\"},\n")
endforeach()
configure_file(page_files.cc.in page_files.cc @ONLY)

idlegate_module(admin
  SOURCES access.cc admin_server.cc event_streams.cc gateway_handlers.cc http_connection.cc
          http_message.cc http_server.cc json_body.cc liveness_check.cc metrics.cc parameters.cc
          presence_handlers.cc routes.cc send_handler.cc send_request.cc session_handlers.cc
          session_json.cc session_lister.cc upstream_handlers.cc
          ${CMAKE_CURRENT_BINARY_DIR}/page_files.cc
  USES idlegate_config idlegate_net idlegate_control idlegate_hub)
target_link_libraries(idlegate_admin PRIVATE
  PkgConfig::MICROHTTPD OpenSSL::Crypto nlohmann_json::nlohmann_json spdlog::spdlog)
target_compile_definitions(idlegate_admin PRIVATE IDLEGATE_VERSION="${PROJECT_VERSION}")

idlegate_module(admin_client
  SOURCES client/api.cc client/gateway_commands.cc client/session_commands.cc client/target.cc
          client/terminal.cc
  USES idlegate_config idlegate_events)
target_link_libraries(idlegate_admin_client PRIVATE CURL::libcurl nlohmann_json::nlohmann_json)
