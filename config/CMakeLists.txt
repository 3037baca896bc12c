pkg_check_modules(YAML_CPP REQUIRED IMPORTED_TARGET yaml-cpp)

idlegate_module(config
  SOURCES addresses.cc bytes.cc conflicts.cc describe.cc document.cc duration.cc error.cc
          heartbeat_rules.cc identity_rules.cc kinds.cc listener_rules.cc listener_settings.cc
          load.cc process_rules.cc schema.cc section.cc text.cc tls_rules.cc
  USES fmt::fmt)
target_link_libraries(idlegate_config PRIVATE PkgConfig::YAML_CPP)
