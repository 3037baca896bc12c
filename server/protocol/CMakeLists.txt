# Debian 13 has llhttp as a library. Debian 12 has only its sources, in node-llhttp.
pkg_check_modules(llhttp QUIET IMPORTED_TARGET GLOBAL libllhttp)
if(llhttp_FOUND)
  add_library(llhttp ALIAS PkgConfig::llhttp)
else()
  find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp REQUIRED)
  find_path(LLHTTP_HEADERS llhttp.h PATHS /usr/share/include/llhttp REQUIRED)
  add_library(llhttp STATIC
              ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c ${LLHTTP_SOURCES}/llhttp.c)
  target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_HEADERS})
  set_target_properties(llhttp PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
endif()

idlegate_module(protocol
  SOURCES first_frame.cc forwarding.cc heartbeat_matcher.cc http_body.cc http_head.cc length.cc
          line.cc mqtt.cc mqtt_packet.cc protocol.cc proxy_header.cc raw.cc utf8.cc websocket.cc
          websocket_frame.cc websocket_upgrade.cc
  USES idlegate_net llhttp OpenSSL::Crypto)
