find_package(SQLite3 3.33 REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET GLOBAL hiredis)

# Makes NAME_script.h, in which `constant` is the text of a Lua file: embed_script(a.lua kAScript)
function(embed_script file constant)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  cmake_path(GET file STEM name)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/redis/script.h.in ${name}_script.h @ONLY)
endfunction()

embed_script(redis/layout.lua kLayoutScript)
embed_script(redis/stream.lua kStreamScript)

idlegate_module(events
  SOURCES cursor.cc event_format.cc event_log.cc event_writer.cc feed.cc json_writer.cc
          line_writer.cc log_index.cc log_storage.cc log_store.cc sqlite.cc state_directory.cc
          stdout_sink.cc webhook_probes.cc webhook_signer.cc webhook_sink.cc redis/connection.cc redis/link.cc
          redis/redis_sink.cc
  USES idlegate_config idlegate_outbound idlegate_control spdlog::spdlog OpenSSL::Crypto
       PkgConfig::hiredis SQLite::SQLite3 nlohmann_json::nlohmann_json)
target_include_directories(idlegate_events PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
