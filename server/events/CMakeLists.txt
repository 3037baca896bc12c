find_package(SQLite3 3.33 REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET GLOBAL hiredis)

idlegate_module(events
  SOURCES cursor.cc event_format.cc event_log.cc event_writer.cc feed.cc json_writer.cc
          line_writer.cc log_index.cc log_storage.cc log_store.cc sqlite.cc state_directory.cc
          stdout_sink.cc webhook_signer.cc webhook_sink.cc redis/connection.cc
  USES idlegate_config idlegate_outbound idlegate_worker spdlog::spdlog OpenSSL::Crypto
       PkgConfig::hiredis SQLite::SQLite3)
