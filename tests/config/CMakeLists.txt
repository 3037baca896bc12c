idlegate_test(config
  SOURCES document_test.cc duration_test.cc events_test.cc faults_test.cc listener_settings_test.cc
          presets_test.cc schema_test.cc settings_test.cc
  USES idlegate_protocol)
target_compile_definitions(config_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_executable(write_schema EXCLUDE_FROM_ALL write_schema.cc)
target_link_libraries(write_schema PRIVATE idlegate_protocol)
