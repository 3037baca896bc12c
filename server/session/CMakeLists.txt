idlegate_module(session
  SOURCES back_pressure.cc handshake.cc hang_up.cc lifecycle.cc liveness.cc machine.cc output.cc
          output_watch.cc pings.cc policy.cc relay.cc
  USES idlegate_protocol)
