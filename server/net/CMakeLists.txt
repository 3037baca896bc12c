idlegate_module(net
  SOURCES address.cc event_loop.cc linux_kernel.cc listen.cc
  USES idlegate::timer Threads::Threads)
idlegate_module(tls SOURCES tls_channel.cc tls_context.cc USES idlegate_net OpenSSL::SSL)
