find_package(CURL 7.87 REQUIRED)

idlegate_module(outbound
  SOURCES client_tls.cc curl_driver.cc destination.cc http_client.cc loop_thread.cc name_watch.cc
          service_url.cc stream_client.cc
  USES idlegate_config idlegate_net idlegate_transport spdlog::spdlog CURL::libcurl)
