idlegate_module(session
  SOURCES handshake.cc lifecycle.cc liveness.cc machine.cc output.cc output_watch.cc pings.cc
          policy.cc relay.cc
  USES idlegate_protocol)
