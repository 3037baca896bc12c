idlegate_module(session
  SOURCES admission.cc back_pressure.cc ending.cc lifecycle.cc liveness.cc policy.cc
          reconnection.cc registration.cc relay.cc replay.cc session.cc teardown.cc
  USES idlegate_protocol)
