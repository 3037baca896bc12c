idlegate_module(upstream
  SOURCES dialer.cc health.cc probe.cc prober.cc resolver.cc upstream_pool.cc
  USES idlegate_session idlegate_transport)
