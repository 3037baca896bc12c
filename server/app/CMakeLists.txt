idlegate_module(app
  SOURCES commands.cc cpu_count.cc gateway.cc logging.cc reload_signal.cc reloader.cc
          service_check.cc service_manager.cc signals.cc upgrade.cc
  USES idlegate_admin idlegate_config idlegate_handoff spdlog::spdlog)

find_package(CLI11 REQUIRED)
add_executable(idlegate main.cc)
target_compile_definitions(idlegate PRIVATE IDLEGATE_VERSION="${PROJECT_VERSION}")
target_link_libraries(idlegate PRIVATE idlegate_app idlegate_admin_client CLI11::CLI11)
