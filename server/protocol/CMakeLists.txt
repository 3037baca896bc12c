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
  # Later versions are always strict.
  target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
  set_target_properties(llhttp PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
endif()

# It stands alone so that any module can use it.
idlegate_module(utf8 SOURCES utf8.cc)

# Each folder is a protocol, which protocols.inc names, or what several of them share.
file(GLOB protocol_sources CONFIGURE_DEPENDS */*.cc)
idlegate_module(protocol
  SOURCES first_frame.cc frame_pattern.cc heartbeat_matcher.cc protocol.cc protocols.cc ${protocol_sources}
  USES idlegate_config idlegate_net idlegate_utf8 llhttp OpenSSL::Crypto)
