idlegate_test(admin
  SOURCES access_test.cc http_server_test.cc output_test.cc parameters_test.cc routes_test.cc
          send_request_test.cc
  USES idlegate_admin idlegate_admin_client yaml-cpp)
target_compile_definitions(admin_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
