idlegate_test(protocol
  SOURCES conversation.cc first_frame_test.cc length_test.cc line_test.cc mqtt_test.cc
          proxy_header_test.cc saved_state_test.cc tls_test.cc utf8_test.cc
          websocket_frames_test.cc websocket_upgrade_test.cc
          ticket_keys_test.cc brokers_test.cc presets_test.cc
          dtu_test.cc gt06_test.cc h02_test.cc jt808_test.cc teltonika_test.cc text_trackers_test.cc
  USES idlegate_protocol idlegate_transport)
