pkg_check_modules(YAML_CPP REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)

file(GLOB preset_files CONFIGURE_DEPENDS presets/*.yaml)
set(preset_entries "")
foreach(path ${preset_files})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  cmake_path(GET path STEM LAST_ONLY name)
  file(READ ${path} text)
  string(APPEND preset_entries "      {\"${name}\", R\"preset(${text})preset\"},\n")
endforeach()
configure_file(preset_files.cc.in preset_files.cc @ONLY)
# Apart from the rest, so that a change to a preset compiles quickly.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/preset_files.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

idlegate_module(config
  SOURCES addresses.cc bytes.cc conflicts.cc describe.cc document.cc duration.cc error.cc
          heartbeat.cc heartbeat_rules.cc identity_rules.cc kinds.cc layers.cc listener_rules.cc
          listener_settings.cc load.cc presets.cc process_rules.cc regex.cc routes.cc schema.cc
          section.cc text.cc tls_rules.cc ${CMAKE_CURRENT_BINARY_DIR}/preset_files.cc
  USES fmt::fmt)
target_link_libraries(idlegate_config PRIVATE PkgConfig::YAML_CPP PkgConfig::PCRE2)
