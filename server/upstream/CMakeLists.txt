idlegate_module(upstream SOURCES resolver.cc upstream_pool.cc USES idlegate_session idlegate_transport)
