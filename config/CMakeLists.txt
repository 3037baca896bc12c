pkg_check_modules(YAML_CPP REQUIRED IMPORTED_TARGET yaml-cpp)

idlegate_module(config
  SOURCES addresses.cc conflicts.cc describe.cc document.cc duration.cc error.cc heartbeat.cc
          identity.cc listener.cc load.cc notation.cc section.cc text.cc values.cc
  USES fmt::fmt)
target_link_libraries(idlegate_config PRIVATE PkgConfig::YAML_CPP)
